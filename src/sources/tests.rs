use serde_json::{Value, json};

use super::{Finding, Source, check};

fn unseen(findings: Vec<Finding>) -> Vec<String> {
    findings.into_iter().filter(|finding| finding.place.is_none()).map(|finding| finding.pointer).collect()
}

/// Each text, with what it shows and what it does not.
fn assert_reads(cases: &[(&str, Value, Value)]) {
    let mut wrong = Vec::new();
    for (text, shown, absent) in cases {
        for (fields, is_shown) in [(shown, true), (absent, false)] {
            for field in fields.as_array().unwrap() {
                let source = Source { url: Some("https://shop.example/en/plans"), ..Source::new(text) };
                let findings = check(&json!({ "field": field }), &json!({}), &[source]);
                if findings.len() != 1 || findings[0].place.is_some() != is_shown {
                    wrong.push(format!("{field} in {text:?}: {findings:?}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_date_is_not_put_together_from_a_tables_cells() {
    assert_reads(&[
        ("2027-03-09 14:30\n2027-03-10 09:00", json!(["2027-03-09T14:30:00"]), json!(["2027-03-10T14:30:00"])),
        ("2024 Jan 12.5", json!([2024, 12.5]), json!(["2024-01-12"])),
    ]);
}

#[test]
fn figures_are_read_as_people_write_them() {
    assert_reads(&[
        ("Team costs $47/month.", json!([47, 47.0, "47", "$47", "47.00"]), json!([4, 7, 470, -47, 1000, "€47"])),
        ("1.234,50 €", json!([1234.5, "1234.50", "€1,234.50"]), json!([1, 234, 50, 234.5, 1.234, 1234, "234"])),
        ("1 234,50 € et 12\u{202f}345 habitants", json!([1234.5, 12345]), json!([234.5, 12, 345])),
        ("CHF 1’234.50, ₹12,34,567", json!([1234.5, 1234567]), json!([234.5, 567, 34])),
        ("1,234 of 1,234,567", json!([1234, 1.234, 1234567]), json!([234, 567, 1234.567])),
        ("15.000 and 51,000 on 17 June 1996", json!([15_000, 51_000, 1996]), json!([15, 51, 17])),
        ("$19^{99}", json!([19.99]), json!([19, 1999])),
        ("ab 1.299 €, Versand 4,90 €", json!([1299, 4.9]), json!([1.299, 490])),
        ("14 % more, -20% off, %35", json!([14, 0.14, -20, 20, 0.2, 0.35]), json!([1.4, -14])),
        ("at -73.98, −5 °C, -$12, 10-25", json!([-73.98, -5, -12, 10, 25, "-5"]), json!([73.98, 5, -25, "-10"])),
        ("a loss of (1,250)", json!([-1250]), json!([250])),
        ("$1.2M, 3,5 Mio., 5k, 3万", json!([1_200_000, 3_500_000, 5000, 30_000]), json!([12_000_000])),
        ("batting .312, 1.5e-7, p.44", json!([0.312, 1.5e-7, 44]), json!([312, 0.44])),
        ("٤٧ و ４８, 49², three seats", json!([47, 48, 49, 3]), json!([492])),
        ("R0012 runs 1.2.3 on 10.0.0.7, USD55, 8GB", json!([55, 8, "1.2.3"]), json!([12, 1.2, 7, "1.2"])),
        ("SKU-1000, lot_77, EXP-109-2, A1-55, 3f2a", json!(["SKU-1000"]), json!([1000, -1000, 77, 109, 2, 55, 3])),
        ("call 800-555-1000, won 3-1-2", json!([3, 1, 2]), json!([800, 555, 1000])),
        ("mid-2027, 1-in-5, 5k-10k, 30-day, 1920x1080", json!([2027, 5, 10_000, 30, 1920, 1080]), json!([-2027])),
        ("7 per cent, 8 por ciento, 99¢", json!([0.07, 0.08, 0.99, 99]), json!([0.7])),
        ("12 € or CA$18, in £", json!(["EUR", "CAD"]), json!(["USD", "GBP"])),
        ("name,qty,price\nBolt,12,345\nNut,5,20.5", json!([12, 345, 5, 20.5, "345"]), json!([20])),
        ("year,count\n2024,15\n2025,\"1,250\"", json!([2024, 15, 1250]), json!([250])),
        (r#"{"a":[10,200],"b":-3,"c":"7,500"}"#, json!([10, 200, -3, 7500]), json!([500, 3])),
        ("<td>1</td><td>234</td> 3 120.00", json!([1, 234, 3, 120]), json!([1234])),
        (
            "9007199254740993, 0.12345678901234567890",
            json!([9007199254740993u64, 0.12345678901234568]),
            json!([9007199254740992u64]),
        ),
    ]);
}

#[test]
fn dates_are_read_in_figures_and_in_words() {
    let texts = [
        "March 9, 2027",
        "Mar. 9th 2027",
        "the 9th of March, 2027",
        "9. März 2027",
        "le 9 mars 2027",
        "9 de marzo de 2027",
        "9 марта 2027 г.",
        "9. března 2027",
        "9. maaliskuuta 2027",
        "9 Μαρτίου 2027",
        "2027. március 9.",
        "٩ مارس ٢٠٢٧",
        "9 मार्च 2027",
        "09.03.2027",
        "9.3.27",
        "3/9/2027",
        "2027/03/09",
        "2027年3月9日",
        "2027년 3월 9일",
        "2027. 3. 9.",
        "09-Mar-27",
        "2027-03-09T10:00:00Z",
        "March 9–11, 2027",
        "7-9 March 2027",
        "20270309",
    ];
    let (shown, absent) = (json!(["2027-03-09", "9 March 2027", "2027-03"]), json!(["2027-03-08", "2026-03-09"]));
    assert_reads(&texts.map(|text| (text, shown.clone(), absent.clone())));
    assert_reads(&[
        ("2027-03-09", json!([2027, "2027-03-09T00:00:00Z"]), json!([3, 9, "2027-09-03", "2027-03-09T08:00:00Z"])),
        ("03/09/2027 and 25/12/2027", json!(["2027-09-03"]), json!(["2027-03-09"])),
        ("March 9, 2027 at 2:30 PM", json!(["2027-03-09T14:30:00+01:00", "14:30"]), json!(["2027-03-09T02:30:00"])),
        ("2:30 PM on March 9, 2027", json!(["2027-03-09T14:30:00"]), json!(["2027-03-09T02:30:00"])),
        ("14h30, 15.05 Uhr, 9 Uhr, 16時45分", json!(["14:30", "15:05", "09:00", "16:45"]), json!(["05:00"])),
        ("In 2026. March 9, 2027", json!(["2027-03-09"]), json!(["2026-03-09"])),
    ]);
}

#[test]
fn strings_match_whatever_their_spaces_case_and_entities() {
    assert_reads(&[
        (
            "**AT&amp;T**  Caf&eacute;\nM&#252;ller",
            json!(["at&t", "Café Müller", "Cafe\u{301}"]),
            json!(["Caf", "Muller"]),
        ),
        (r#"{"n":"Jos\u00e9\nSTRASSE"} sk\_live"#, json!(["José", "Straße", "sk_live"]), json!(["nstrasse"])),
        ("NewYork, AB 123, 1.5 GB, 5TB", json!(["New York", "ab123", "1.5GB", "TB"]), json!(["York", "15 GB", "5 GB"])),
        (
            "EXP-1090 a1b2c3 C# 00123",
            json!(["EXP-1090", "a1b2c3", "C#", "00123"]),
            json!(["EXP-109", "a1b2", "C++", "0123"]),
        ),
        ("東京都の人口", json!(["東京都"]), json!(["大阪"])),
        (
            "Tel. +49 (0) 30 123456-78",
            json!(["+493012345678", "30 12345678"]),
            json!(["+493012345679", "+49 30 123456"]),
        ),
    ]);
}

#[test]
fn addresses_match_as_a_whole() {
    assert_reads(&[
        (
            "See [plans](/en/team?a=1&amp;b=2), [more](faq), www.other.example/Caf%C3%A9/.",
            json!([
                "https://shop.example/en/team?a=1&b=2",
                "https://shop.example/en/faq",
                "https://other.example/café"
            ]),
            json!(["https://shop.example/en/team", "https://other.example/en/faq", "https://other.example"]),
        ),
        (
            "(https://w.example/A_(b)) x,https://w.example/c,y",
            json!(["https://w.example/A_(b)", "https://w.example/c"]),
            json!([]),
        ),
        (
            "<mailto:jo.ann@x.example?subject=Hi>",
            json!(["Jo.Ann@x.example"]),
            json!(["ann@x.example", "joann@x.example"]),
        ),
    ]);
}

#[test]
fn the_schema_says_what_is_checked_and_what_must_be_seen() {
    let schema = json!({
        "x-source": "quoted",
        "properties": {
            "tier": {"enum": ["gold"]}, "quote": {"x-source": "quoted"}, "guess": {"$ref": "#/$defs/own"},
        },
        "$defs": {"own": {"x-source": "judged", "properties": {"basis": {"x-source": "quoted"}}}},
    });
    let prose = "It is a good plan for teams that have outgrown the free one.";
    let value = json!({
        "tier": "gold", "open": true, "none": null, "summary": prose, "quote": prose, "a/b~": [1],
        "guess": {"score": 7, "basis": 8},
    });
    let findings = check(&value, &schema, &[Source::new(prose)]);
    let told: Vec<_> = findings.iter().map(|it| (it.pointer.as_str(), it.is_quoted, it.place.is_some())).collect();
    assert_eq!(told, [("/quote", true, true), ("/a~1b~0/0", true, false), ("/guess/basis", true, false)]);
}

#[test]
fn the_titles_of_records_are_prose_unless_some_were_copied() {
    let titles = ["Lead with the annual discount", "Oak desk with drawers", "The Two Towers", "12 rue de la gare"];
    let value: Value = titles.iter().map(|title| json!({ "title": title })).collect();
    assert_eq!(unseen(check(&value, &json!({}), &[])), ["/2/title", "/3/title"]);
    assert_eq!(unseen(check(&value, &json!({}), &[Source::new(titles[1])])), ["/0/title", "/2/title", "/3/title"]);
    assert_eq!(unseen(check(&value, &json!({"x-source": "quoted"}), &[])).len(), 4);
}

#[test]
fn a_constant_in_one_branch_does_not_exempt_the_others() {
    let schema =
        json!({"additionalProperties": {"anyOf": [{"const": "unknown"}, {"enum": [1.0]}, {"type": "number"}]}});
    assert_eq!(unseen(check(&json!({"a": "unknown", "b": 1, "c": 1000}), &schema, &[])), ["/c"]);
}

#[test]
fn the_match_nearest_to_the_neighbours_is_taken() {
    let text = "47 reviews\n\nBasic\n$9\n\n\n\nTeam\n$47\n\n\n\n47 countries";
    let findings = check(&json!({"plan": "Team", "price": 47}), &json!({}), &[Source::new("47"), Source::new(text)]);
    let place = findings[1].place.unwrap();
    assert_eq!((place.source, place.start), (1, text.find("$47").unwrap() + 1));
}

fn people() -> (String, Vec<Value>) {
    let names = ["Ann", "Bob", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ida", "Jo"].iter().zip(30..);
    names.map(|(name, age)| (format!("| {name} {{icon: user}} | {age} |\n"), json!({"name": name, "age": age}))).unzip()
}

#[test]
fn a_figure_from_another_row_of_a_table_is_unseen() {
    let (table, mut rows) = people();
    rows[2]["age"] = 33.into();
    assert_eq!(unseen(check(&json!({ "rows": rows }), &json!({}), &[Source::new(&table)])), ["/rows/2/age"]);
}

#[test]
fn rows_that_share_their_names_are_seen_in_any_order() {
    let row = |at: usize| json!({"a": "north", "b": (["tea", "rye"][at % 2]), "c": "open", "amount": 5000 + at % 97});
    let line = |row: Value| format!("| north | {} | open | {} |\n", row["b"], row["amount"]);
    for count in [97, 3000] {
        let table: String = (0..count).map(row).map(line).collect();
        let rows: Vec<_> = (0..count).map(|at| row(if at % 9 == 0 { at * 37 % count } else { at })).collect();
        assert_eq!(unseen(check(&json!({ "rows": rows }), &json!({}), &[Source::new(&table)])), [""; 0]);
    }
}

#[test]
fn an_echo_of_the_model_is_no_source() {
    let source = Source { echoes: vec!["echo Team 1000"], ..Source::new("Team 1,000 47") };
    assert_eq!(unseen(check(&json!({"a": "Team", "b": 1000, "c": 47}), &json!({}), &[source])), ["/a", "/b"]);

    let (table, rows) = people();
    let printed = Source { echoes: vec!["head -n 31 people.md"], ..Source::new(&table) };
    assert_eq!(unseen(check(&json!({ "rows": rows }), &json!({}), &[printed])), [""; 0]);
    let typed = Source { echoes: vec![&table], ..Source::new(&table) };
    assert_eq!(unseen(check(&json!({ "rows": rows }), &json!({}), &[typed])).len(), 20);
}
