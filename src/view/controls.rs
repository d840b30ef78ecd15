//! How a link, a button or a field is written.

use super::tree::contains;
use super::writer::{Gap, Mode, Writer};
use super::{Control, Node};

impl Writer<'_> {
    pub fn control(&mut self, control: &Control) {
        let Control { role, children, target, value, options, states, .. } = control;
        let name = self.apart(&[Node::Text(control.name.clone())], self.one_line(), false);
        let has_words = contains(children, |node| match node {
            Node::Text(text) | Node::Image(text) => text.contains(char::is_alphabetic),
            _ => false,
        });
        let mut content = self.apart(children, self.one_line(), has_words || !name.is_empty() || self.drops_decoration);
        // A control that shows only an icon goes by the icon's name.
        if let Some(icon) = content.strip_prefix("{icon: ").and_then(|rest| rest.strip_suffix('}'))
            && !icon.contains(['{', '#'])
            && self.mode != Mode::Value
        {
            content = icon.into();
        }
        let (content, name) = match content {
            _ if content.is_empty() => (name, None),
            _ if content.to_lowercase().contains(&name.to_lowercase()) => (content, None),
            _ => (content, Some(name)),
        };
        if self.mode == Mode::Value {
            let is_ticked = matches!(role.as_str(), "checkbox" | "radio" | "switch");
            let state = if states.iter().any(|state| state == "checked") { "{checked}" } else { "{unchecked}" };
            let text = if is_ticked { format!("{content} {state}") } else { value.clone().unwrap_or(content) };
            let gap = if role == "link" { Gap::None } else { Gap::Space };
            return self.between(gap, |writer| writer.words(&text));
        }
        let mut facts: Vec<String> = Vec::new();
        // Most of a page's controls only take a click, and their reference says all there is to say.
        let is_reference = target.strip_prefix('e').is_some_and(|rest| rest.parse::<usize>().is_ok());
        let is_short = is_reference && matches!(role.as_str(), "link" | "button");
        facts.extend((!is_short && (role != "link" || target.is_empty())).then(|| role.clone()));
        facts.extend((!target.is_empty()).then(|| target.clone()));
        facts.extend(name.map(|name| format!("\"{name}\"")));
        facts.extend(states.iter().cloned());
        facts.extend(value.as_deref().map(|value| format!("={}", serde_json::Value::from(value))));
        facts.extend((!options.is_empty()).then(|| format!("or {}", options.join("; "))));
        let gap = if role == "link" { Gap::None } else { Gap::Space };
        let facts = facts.join(" ");
        let text = if is_short { format!("[{content} {facts}]") } else { format!("[{content}]({facts})") };
        self.between(gap, |writer| writer.put(&text));
    }
}
