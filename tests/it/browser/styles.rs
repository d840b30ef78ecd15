//! What only a page's styles say: counters, variables, order, case, and what is faint or covered.

use serde_json::json;

use super::meanings::{assert_both_read, assert_read_by};
use super::{Site, outputs, server};
use crate::standin::Reply;
use crate::support::assert_has;

#[tokio::test]
async fn counters_have_their_values() {
    let css = ".terms { counter-reset: part 3 } .terms p::before { counter-increment: part; content: counter(part, upper-roman) '. ' }
        .nested, .nested ol { counter-reset: item; list-style: none }
        .nested li::before { counter-increment: item; content: counters(item, '.') ' ' }
        .marker li::marker { content: '(' counter(list-item, lower-alpha) ') ' }
        .steps h2 { counter-reset: step } .steps p::before { counter-increment: step; content: counter(step, decimal-leading-zero) ' ' }
        .price { --amount: 29; counter-reset: price var(--amount) } .price::after { content: '$' counter(price) }";
    let cases = [
        ("<div class=terms><p>Fees<p hidden></p><p>Term</div>", "IV. Fees\nV. Term"),
        ("<ol class=nested><li>A<ol><li>B<li>C</ol><li>D</ol>", "1 A\n  1.1 B\n  1.2 C\n2 D"),
        ("<ol class=marker start=26><li>One<li>Two</ol>", "(z) One\n(aa) Two"),
        ("<div class=steps><h2>A</h2><p>x<p>y<h2>B</h2><p>z</div>", "## A\n01 x\n02 y\n## B\n01 z"),
        ("<p class=price>Pro </p>", "Pro $29"),
    ];
    assert_both_read(css, &cases).await;
}

#[tokio::test]
async fn variables_are_resolved() {
    let css = ":root { --Cut: line-through; --was: var(--Cut); --shown: 1 } .yearly { --shown: 0; --Cut: none }
        .was { text-decoration: var(--was) } .monthly { opacity: var(--shown) } .unset { opacity: var(--missing, 0) }
        .sign::before { --sign: '€'; content: var(--sign) }
        .loop { --a: var(--b) var(--b); --b: var(--a) var(--a); opacity: var(--a) }";
    let cases = [
        ("<span class=yearly><span class=was>$80</span></span> $64", "~~$80~~ $64"),
        ("<p class=monthly>$9</p><div class=yearly><p class=monthly>$10</div>", "$9\n{hidden: $10}"),
        ("<p class=monthly style='--shown: 0'>$9<p class=unset>$10", "{hidden: $9}\n{hidden: $10}"),
        ("<p class=sign>9<p class=loop>$10", "€9\n$10"),
    ];
    assert_both_read(css, &cases).await;
}

#[tokio::test]
async fn figures_stay_with_their_labels_in_any_order() {
    let css = ".row { display: flex } .row > * { width: 100px } .last { order: 1 }
        .grid { display: grid; grid-template-columns: repeat(3, 100px) }";
    let cases = [
        ("<p style='display: flex; flex-flow: row-reverse wrap'><b>Pro</b><b>Free</b>", "Free Pro"),
        ("<div style='display: flex; flex-direction: column-reverse'><p>$9<p>Pro</div>", "Pro\n$9"),
        ("<p><b class=last>Free</b> <b>Pro</b>", "Free Pro"),
        (
            "<div class=row><b>Plan</b><b>Free</b><b>Pro</b></div><div class=row><b>Price</b><i class=last>$9</i><i>$0</i></div>",
            "| Plan | Free | Pro |\n| Price | $0 | $9 |",
        ),
        (
            "<div class=grid style='grid-auto-flow: column; grid-template-rows: auto auto'><p>Free<p>$0<p>Pro<p>$9<p>Team<p>$19</div>",
            "| Free | Pro | Team |\n| $0 | $9 | $19 |",
        ),
        (
            "<div class=grid><p style='grid-column: 2'>Free<p>Pro<p>SSO<p style='grid-column-start: 3'>Yes</div>",
            "|  | Free | Pro |\n| SSO |  | Yes |",
        ),
    ];
    assert_both_read(css, &cases).await;
    let laid_out = [
        (
            "<div class=grid><b style='grid-row: span 2'>API</b><i>1</i><i>2</i><i>3</i><i>4</i></div>",
            "| API {merged} | 1 | 2 |\n| API {merged} | 3 | 4 |",
        ),
        ("<div style='display: grid; grid-template-areas: \"a b\"'><p style='grid-area: b'>Out<p>In</div>", "In\nOut"),
    ];
    assert_read_by(&["the browser"], css, &laid_out).await;
}

#[tokio::test]
async fn a_change_of_case_is_marked_where_it_changes_the_meaning() {
    let cases = [
        (
            "<p style='text-transform: uppercase'>Output<b> 5 mW </b>at most",
            "Output {shown in upper case: 5 mW} at most",
        ),
        ("<p style='text-transform: uppercase'>Sign in by May 10th for 5 MW", "Sign in by May 10th for 5 MW"),
        ("<p style='text-transform: lowercase'>Code SAVE20", "{shown in lower case: Code SAVE20}"),
        ("<p style='text-transform: capitalize'>3 mV", "{shown in title case: 3 mV}"),
    ];
    assert_both_read("", &cases).await;
}

#[tokio::test]
async fn a_nudged_span_is_no_script() {
    let css = ".low { font-size: 12px; position: relative; top: 3px } .high { font-size: 12px; vertical-align: top }";
    let cases = [
        ("Price <span class=low>$25</span> or $19<span class=low>/mo</span>", "Price $25 or $19/mo"),
        ("$19 <span style='vertical-align: sub'>a month</span>", "$19 a month"),
        ("Inbox<span class=low style='margin-left: 4px'>12</span> from <span class=high>$9</span>", "Inbox 12 from $9"),
        ("CO<b><span class=low>2</span></b> V<span style='vertical-align: sub'>max</span>", "CO_{2} V_{max}"),
        ("<span class=high>$</span>19 <span class=high>99</span>", "^{$}19 ^{99}"),
    ];
    assert_both_read(css, &cases).await;
}

#[tokio::test]
async fn a_faint_feature_is_marked_however_its_row_is_built() {
    let css = ".flex > * { display: flex; gap: 4px } .faint { opacity: 0.4 } .pale { color: #bbb }";
    let cases = [
        (
            "<ul><li>SSO<li><span class=pale>API</span><li><span class=pale>Up to</span> 5</ul>",
            "- SSO\n- {greyed out: API}\n- Up to 5",
        ),
        ("<div class=flex><p><i>✓</i>SSO<p class=faint><i>✓</i>API</div>", "✓ SSO\n{greyed out: ✓ API}"),
        ("<div class=flex><p class=pale><b>Tax</b>$1<p><b>Total</b>$9</div>", "Tax $1\nTotal $9"),
        ("<table><tr><td>A<td>1<tr class=faint><td>B<td>2</table>", "| A | 1 |\n| {greyed out: B} | {greyed out: 2} |"),
    ];
    assert_both_read(css, &cases).await;
    let flex = "<ul class=flex><li>SSO<li class=faint>API<li><b class=pale>Audit</b></ul>";
    assert_read_by(&["fetch_url"], css, &[(flex, "- SSO\n- {greyed out: API}\n- {greyed out: Audit}")]).await;
    let by_contrast = [
        (flex, "SSO\n{greyed out: API}\n{greyed out: Audit}"),
        ("<ul style='color: #777'><li>SSO<li style='color: #ddd'>API</ul>", "- SSO\n- {greyed out: API}"),
        (
            "<ul style='color: #ddd; background: #111'><li>SSO<li style='color: #555'>API</ul>",
            "- SSO\n- {greyed out: API}",
        ),
    ];
    assert_read_by(&["the browser"], css, &by_contrast).await;
}

#[tokio::test]
async fn what_is_painted_in_place_of_markup_is_read() {
    let css = ".cut { background: linear-gradient(transparent 45%, red 45%, red 55%, transparent 55%) }
        .marker { background: linear-gradient(transparent 60%, yellow 60%) }
        .dot { display: inline-block; width: 9px; height: 9px }
        .shiny { background: linear-gradient(red, blue); background-clip: text; -webkit-text-fill-color: transparent }";
    let cases = [
        ("<span class=cut>$80</span> <span class=marker>$64</span>", "~~$80~~ $64"),
        (
            "<i class=dot style='background: green'></i> API <i class=dot style='background: red'></i> Web",
            "{icon: green} API {icon: red} Web",
        ),
        ("★★★★★ <span style='width: 60%'>★★★★★</span>", "★★★★★ {bar: 60%}"),
        ("<p style='-webkit-text-fill-color: transparent'>$39<p class=shiny><b>$29</b>", "{hidden: $39}\n$29"),
        ("<p style='filter: blur(6px)'>$39", "{hidden: $39}"),
        (
            "<div style='display: grid; grid-template-rows: 0fr'><div style='overflow: hidden'>$39</div></div>",
            "{hidden: $39}",
        ),
    ];
    assert_both_read(css, &cases).await;
}

const STACKS: &str =
    ".stack { position: relative; z-index: 0 } .cover { position: absolute; inset: 0; background: white }
    .grid { display: grid } .grid > * { grid-area: 1 / 1; background: white }";

#[tokio::test]
async fn text_under_an_opaque_box_is_marked() {
    let stack = |inner: &str| format!("<div class=stack>{inner}</div>");
    let cases = [
        (stack("$39<div class=cover>$29</div>"), "{hidden: $39}\n$29"),
        (stack("<div class=cover></div><p>$39"), "{hidden: $39}"),
        (
            stack(
                "<br><div class=cover style='z-index: 2'>$29</div><div class='cover' style='z-index: 1'><b class=stack style='z-index: 9'>$39</b></div>",
            ),
            "$29\n{hidden: $39}",
        ),
        ("<div class=grid><p>$39<p>$29</div>".into(), "{hidden: $39}\n$29"),
        (stack("<div class=cover></div><p class=stack>$29<p style='transform: scale(1)'>$19"), "$29\n$19"),
        (stack("$29<div class=cover style='z-index: -1'></div>"), "$29"),
        (stack("$29<div class=cover style='background: #fff8'></div>"), "$29"),
        (stack("$29 a month<div class=cover style='width: 20px'></div>"), "$29 a month"),
    ];
    // Below the first screen, where the browser cannot say what is at a point.
    let css = format!("{STACKS} body {{ padding-top: 2000px }}");
    assert_read_by(&["the browser"], &css, &cases.each_ref().map(|(html, read)| (html.as_str(), *read))).await;
}

#[tokio::test]
async fn one_element_is_read_with_its_covers_and_counters() {
    let site = Site::start().await;
    let html = "<div class=stack><p><b>$39</b></p><div class=cover></div></div><h2>Fees</h2><h2>Term</h2>";
    let counted = "body { counter-reset: n } h2::before { counter-increment: n; content: counter(n) '. ' }";
    site.add("/page", &format!("<style>{STACKS} {counted}</style>{html}"));
    let (app, _model) = server(&site, vec![Reply::call("dom_query", json!({"selector": "b, h2 + h2"}))], &[]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/page")})).await).await;
    assert_has(&told[0], "\"text\":\"{hidden: $39}\"");
    assert_has(&told[0], "\"text\":\"2. Term\"");
}
