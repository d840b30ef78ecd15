//! Holding a guest's turns to the allowance of their link.

use super::Change;
use crate::store::{Result, SessionKey, Terms};

impl Change<'_, '_> {
    /// Lowers the cost limit of a guest's turn to what the earlier turns have left, and says whether it may run at all.
    /// Turns queue before their cost is known, so this holds both as one is accepted and as it starts.
    pub(super) fn fit_to_link(&self, session: SessionKey, turn: u32, terms: &mut Terms) -> Result<bool> {
        let Some(link) = terms.link.as_ref().filter(|_| terms.root_turn.is_none()) else { return Ok(true) };
        let allowance = self.link_allowance(session, link)?;
        let used = self.link_usage(session, turn)?.remove(link).unwrap_or_default();
        let left = allowance.max_cost_usd - used.cost_usd;
        // There is no limit to lower for a model without a price.
        terms.limits.max_cost_usd = terms.limits.max_cost_usd.map(|most| most.min(left));
        Ok(used.turns < allowance.max_turns && left > 0.0)
    }
}
