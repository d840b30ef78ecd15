//! Times the search for 10,000 fields in 2 MB of a table that is dense with figures and dates.

use std::fmt::Write;
use std::time::{Duration, Instant};

use errand::sources::{Source, check};
use serde_json::json;

const LIMIT: Duration = Duration::from_millis(50);
const WORDS: [&str; 10] =
    ["team", "plan", "billing", "seats", "support", "export", "report", "access", "review", "monthly"];

fn main() {
    let (mut text, mut rows) = (String::new(), Vec::new());
    for row in 0.. {
        let (code, name) = (format!("R{row:05}"), [row, row / 10, row / 100].map(|at| WORDS[at % 10]).join(" "));
        let (thousands, units, day) = (row % 90 + 1, row % 1000, row % 28 + 1);
        let note = format!("Some words about the {} that nobody asked for", WORDS[row % 7]);
        let _ = writeln!(text, "| {code} | {name} | ${thousands},{units:03}.50 | March {day}, 2027 | {note} |");
        if row % 6 == 0 && rows.len() < 2500 {
            let price = (thousands * 1000 + units) as f64 + 0.5;
            rows.push(json!({"code": code, "name": name, "price": price, "date": format!("2027-03-{day:02}")}));
        }
        if text.len() >= 2_000_000 {
            break;
        }
    }
    let (value, schema) = (json!({ "rows": rows }), json!({"properties": {"rows": {"items": {"type": "object"}}}}));
    let mut times = [(); 11].map(|()| {
        let began = Instant::now();
        let findings = check(&value, &schema, &[Source::new(&text)]);
        assert_eq!(findings.iter().filter(|finding| finding.place.is_some()).count(), 10_000);
        began.elapsed()
    });
    times.sort();
    println!("10,000 fields in 2 MB: median {:?}, fastest {:?}", times[5], times[0]);
    assert!(times[5] <= LIMIT, "the limit is {LIMIT:?}");
}
