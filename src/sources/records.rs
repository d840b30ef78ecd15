//! Choosing among a field's matches: a record's fields are sought together, and a table's rows are kept apart.

use std::collections::HashMap;

use smallvec::SmallVec;

use super::fields::Field;
use super::index::{Hit, Index};
use super::key::Key;

/// A record is tried at this many matches of this many of its rarest fields.
const TRIED_FIELDS: usize = 3;
const TRIED_HITS: usize = 6;
/// A column is read as a table's once this many of its fields, and three in four, share a line with their record.
const MIN_ROWS: u32 = 6;

/// Another source, then lines, then bytes.
type Distance = (bool, u32, u32);
const NOWHERE: Distance = (true, u32::MAX, u32::MAX);

fn distance(from: Hit, to: Hit) -> Distance {
    match from.source == to.source {
        true => (false, from.line.abs_diff(to.line), from.start.abs_diff(to.start)),
        false => (true, to.source, to.start),
    }
}

fn shares_line(a: Hit, b: Hit) -> bool {
    (a.source, a.line) == (b.source, b.line)
}

fn nearest(field: &Field, index: &Index, anchor: Hit, among: fn(&Index, u32) -> &[Hit]) -> Option<Hit> {
    let around = |want: &u32| {
        let hits = among(index, *want);
        let after = hits.partition_point(|hit| (hit.source, hit.start) < (anchor.source, anchor.start));
        hits[after.saturating_sub(1)..].iter().take(2).chain(hits.first()).copied()
    };
    field.wants.iter().flat_map(around).min_by_key(|hit| distance(anchor, *hit))
}

/// Where a record is.
#[derive(Clone, Copy)]
struct Anchor {
    hit: Hit,
    /// The field whose match that is.
    owner: usize,
    /// Whether no other line can have all of the record.
    is_sure: bool,
}

/// The match that the most of a record's other fields are closest to.
fn anchor(record: &[usize], fields: &[Field], index: &Index, previous: Hit) -> Option<Anchor> {
    let count = |at: usize| fields[at].wants.iter().map(|want| index.seen(*want).len()).sum::<usize>();
    let mut found: SmallVec<[usize; 8]> = record.iter().copied().filter(|at| count(*at) > 0).collect();
    // A wrong figure may well be rare, so a name says more about where the record is.
    found.sort_by_key(|at| (fields[*at].is_quantity, count(*at)));
    let (first, rest) = found.split_at(found.len().min(TRIED_FIELDS));
    let (mut best, mut is_sure) = (None::<((usize, u64), Hit, usize)>, false);
    for &owner in first.iter().chain(rest.iter().min_by_key(|at| count(**at))) {
        let mut has_more = false;
        for hits in fields[owner].wants.iter().map(|want| index.seen(*want)) {
            // Records mostly come in the order of the text.
            let (earlier, later) = hits.split_at(hits.partition_point(|hit| *hit <= previous));
            has_more |= earlier.len().max(later.len()) > TRIED_HITS;
            for &hit in later.iter().take(TRIED_HITS).chain(earlier.iter().take(TRIED_HITS)) {
                let (mut apart, mut lines) = (0, 0);
                for &other in found.iter().filter(|other| **other != owner) {
                    let near = nearest(&fields[other], index, hit, Index::seen);
                    let (is_elsewhere, off, _) = near.map_or(NOWHERE, |near| distance(hit, near));
                    apart += usize::from(is_elsewhere || off > 0);
                    lines += u64::from(if is_elsewhere { u32::MAX } else { off });
                }
                if apart == 0 {
                    return Some(Anchor { hit, owner, is_sure: true });
                }
                if best.is_none_or(|(cost, ..)| (apart, lines) < cost) {
                    best = Some(((apart, lines), hit, owner));
                }
            }
        }
        is_sure |= !has_more;
    }
    best.map(|(_, hit, owner)| Anchor { hit, owner, is_sure })
}

/// Where each field was seen.
pub fn choose(fields: &[Field], index: &Index) -> Vec<Option<Hit>> {
    let mut order: Vec<usize> = (0..fields.len()).collect();
    order.sort_by_key(|at| fields[*at].record);
    let (mut places, mut previous) = (vec![None; fields.len()], Hit::default());
    // For each column, how many of its fields are on their record's line, and how many it has.
    let mut columns = HashMap::<Key, (u32, u32)>::new();
    let mut strays = Vec::new();
    for record in order.chunk_by(|a, b| fields[*a].record == fields[*b].record) {
        let Some(anchor) = anchor(record, fields, index, previous) else { continue };
        previous = anchor.hit;
        for &at in record {
            let hit = nearest(&fields[at], index, anchor.hit, Index::seen);
            places[at] = hit;
            if let Some(column) = fields[at].column.filter(|_| at != anchor.owner) {
                let is_in_row = hit.is_some_and(|hit| shares_line(hit, anchor.hit));
                let (in_row, all) = columns.entry(column).or_default();
                (*in_row, *all) = (*in_row + u32::from(is_in_row), *all + 1);
                strays.extend((!is_in_row).then_some((at, anchor)));
            }
        }
    }
    columns.retain(|_, (in_row, all)| *in_row >= MIN_ROWS && *in_row * 4 >= *all * 3);

    for (at, anchor) in strays {
        let field = &fields[at];
        if field.column.is_some_and(|column| columns.contains_key(&column)) {
            // A script's own `2` does not make an echo of the 2 in one row of the table that it printed.
            let echoed = nearest(field, index, anchor.hit, Index::echoed);
            // And a figure that the table has only in other rows is not this row's.
            let is_others = |it: &Hit| anchor.is_sure && field.is_quantity && it.source == anchor.hit.source;
            let own = echoed.filter(|hit| shares_line(*hit, anchor.hit));
            places[at] = own.or(places[at].filter(|place| !is_others(place)));
        }
    }
    places
}
