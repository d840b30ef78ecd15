//! Choosing among a field's matches: a record's fields are sought together, and a table's rows are kept apart.

use std::collections::HashMap;

use smallvec::SmallVec;

use super::Place;
use super::fields::Field;
use super::index::{Hit, Hits, Index};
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

fn nearest(field: &Field, index: &Index, anchor: Hit, among: fn(&Hits) -> &[Hit]) -> Option<Hit> {
    let around = |want: &u32| {
        let hits = among(index.hits(*want));
        let after = hits.partition_point(|hit| (hit.source, hit.start) < (anchor.source, anchor.start));
        hits[after.saturating_sub(1)..].iter().take(2).chain(hits.first()).copied()
    };
    field.wants.iter().flat_map(around).min_by_key(|hit| distance(anchor, *hit))
}

fn seen(hits: &Hits) -> &[Hit] {
    &hits.seen
}

/// The match that the most of a record's other fields are closest to, and whose it is.
fn anchor(record: &[usize], fields: &[Field], index: &Index, previous: Hit) -> Option<(Hit, usize)> {
    let count = |at: usize| fields[at].wants.iter().map(|want| index.hits(*want).seen.len()).sum::<usize>();
    let mut rarest: SmallVec<[usize; 8]> = record.iter().copied().filter(|at| count(*at) > 0).collect();
    // A wrong figure may well be rare, so a name says more about where the record is.
    rarest.sort_by_key(|at| (fields[*at].is_quantity, count(*at)));
    let mut best: Option<((usize, u64), Hit, usize)> = None;
    for &owner in rarest.iter().take(TRIED_FIELDS) {
        for hits in fields[owner].wants.iter().map(|want| seen(index.hits(*want))) {
            // Records mostly come in the order of the text.
            let (earlier, later) = hits.split_at(hits.partition_point(|hit| *hit <= previous));
            for &hit in later.iter().take(TRIED_HITS).chain(earlier.iter().take(TRIED_HITS)) {
                let (mut apart, mut lines) = (0, 0);
                for &other in rarest.iter().filter(|other| **other != owner) {
                    let near = nearest(&fields[other], index, hit, seen);
                    let (is_elsewhere, off, _) = near.map_or(NOWHERE, |near| distance(hit, near));
                    apart += usize::from(is_elsewhere || off > 0);
                    lines += u64::from(if is_elsewhere { u32::MAX } else { off });
                }
                if apart == 0 {
                    return Some((hit, owner));
                }
                if best.is_none_or(|(cost, ..)| (apart, lines) < cost) {
                    best = Some(((apart, lines), hit, owner));
                }
            }
        }
    }
    best.map(|(_, hit, owner)| (hit, owner))
}

/// Where each field was seen.
pub fn choose(fields: &[Field], index: &Index) -> Vec<Option<Place>> {
    let mut order: Vec<usize> = (0..fields.len()).collect();
    order.sort_by_key(|at| fields[*at].record);
    let (mut chosen, mut previous) = (vec![(None, None); fields.len()], Hit::default());
    // For each column, how many of its fields are on their record's line, and how many it has.
    let mut columns = HashMap::<Key, (u32, u32)>::new();
    for record in order.chunk_by(|a, b| fields[*a].record == fields[*b].record) {
        let Some((anchor, owner)) = anchor(record, fields, index, previous) else { continue };
        previous = anchor;
        for &at in record {
            let hit = nearest(&fields[at], index, anchor, seen);
            chosen[at] = (hit, Some(anchor));
            if let Some(column) = fields[at].column.filter(|_| at != owner) {
                let (in_row, all) = columns.entry(column).or_default();
                (*in_row, *all) = (*in_row + u32::from(hit.is_some_and(|hit| shares_line(hit, anchor))), *all + 1);
            }
        }
    }
    columns.retain(|_, (in_row, all)| *in_row >= MIN_ROWS && *in_row * 4 >= *all * 3);

    let place = |(field, (hit, anchor)): (&Field, (Option<Hit>, Option<Hit>))| {
        let anchor = anchor?;
        let is_in_row = |hit: &Hit| shares_line(*hit, anchor);
        let is_cell = || field.column.is_some_and(|column| columns.contains_key(&column));
        let hit = match hit {
            Some(hit) if is_in_row(&hit) || !is_cell() => hit,
            // A script's own `2` does not make an echo of the 2 in one row of the table that it printed.
            // And a figure that the table has only in other rows is not this row's.
            _ => (nearest(field, index, anchor, |hits| &hits.echoed).filter(|hit| is_in_row(hit) && is_cell()))
                .or(hit.filter(|hit| !field.is_quantity || hit.source != anchor.source))?,
        };
        Some(Place { source: hit.source as usize, start: hit.start as usize, end: hit.end as usize })
    };
    fields.iter().zip(chosen).map(place).collect()
}
