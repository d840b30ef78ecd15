//! Ways of showing a value that read the same, and rightly, through `fetch_url` and through the browser.

use serde_json::json;

use super::{Site, look, outputs, server};
use crate::standin::Reply;

pub async fn assert_both_read(css: &str, cases: &[(&str, &str)]) {
    assert_read_by(&["the browser", "fetch_url"], css, cases).await;
}

pub async fn assert_read_by(readers: &[&str], css: &str, cases: &[(&str, &str)]) {
    let site = Site::start().await;
    let html: String = cases.iter().map(|(html, _)| format!("<div>{html}</div><p>§</p>")).collect();
    site.add("/cases", &format!("<!doctype html><meta charset=utf-8><style>{css}</style><p>§</p>{html}"));
    let steps = vec![look(), Reply::call("fetch_url", json!({"url": site.url("/cases")}))];
    let (app, _model) = server(&site, steps, &[]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/cases")})).await).await;
    for (reader, text) in
        ["the browser", "fetch_url"].into_iter().zip(told).filter(|(reader, _)| readers.contains(reader))
    {
        let read: Vec<_> = text.split('§').skip(1).map(str::trim).collect();
        assert_eq!(read.len(), cases.len() + 1, "{text}");
        read.iter().zip(cases).for_each(|(read, (html, expected))| assert_eq!(read, expected, "{reader}: {html}"));
    }
}

#[tokio::test]
async fn numbers_that_a_person_tells_apart_do_not_run_together() {
    let css = ".small { font-size: 0.6em } .box { border: 1px solid } .top { display: inline-block; vertical-align: top }
        .cut { position: relative } .cut::after { content: ''; position: absolute; left: 0; right: 0; top: 50%; border-top: 1px solid }";
    let cases = [
        ("$19<small>99</small> <b>1</b>999 1<mark>2</mark>3", "$19 99 1999 123"),
        ("<span style='font-size: 40px'>$19</span>99", "$19 99"),
        ("<span class=box>12</span><span class=box>24</span>", "12 24"),
        ("<span style='background: #eee'>12</span><span style='background: #9cf'>24</span>", "12 24"),
        ("$19<span class=small style='position: relative; bottom: 0.5em'>99</span>", "$19^{99}"),
        ("10<span style='font-variant-position: super'>6</span>", "10^{6}"),
        ("H<span class=small style='position: relative; top: 0.5em'>2</span>O", "H_{2}O"),
        ("<span class='top small'>For teams</span><span class='top small'>Pro</span>", "For teams Pro"),
        ("Price <span class=top style='width: 80px; font-size: 16px'>$25</span>", "Price $25"),
        (
            "<div style='font-size: 0'><p style='font: 14px serif'>Team</p><p style='font-size: medium'>$25</div>",
            "Team\n$25",
        ),
        ("<span class=cut>$80</span> <s style='text-decoration: none'>$64</s>", "~~$80~~ $64"),
        ("<div style='white-space: pre-line'>12\n24</div>", "12\n24"),
        ("<pre>Was <span style='text-decoration: line-through'>$80</span>\n$64</pre>", "Was ~~$80~~\n$64"),
        ("{greyed out: x} [Buy e1]", r"\{greyed out: x} [Buy e1\]"),
    ];
    assert_both_read(css, &cases).await;
}

#[tokio::test]
async fn a_price_that_is_kept_from_sight_is_marked() {
    let css = ".face { backface-visibility: hidden } @keyframes in { to { opacity: 1 } }";
    let cases = [
        ("<p style='transform: scale(0)'>$39</p><p style='color: transparent'>$49</p>", "{hidden: $39}\n{hidden: $49}"),
        ("<p style='clip-path: circle(0)'>$39</p><p style='opacity: 0.01'>$49</p>", "{hidden: $39}\n{hidden: $49}"),
        ("<p style='height: 0; overflow: clip'>$39</p>", "{hidden: $39}"),
        ("<p style='text-indent: -9999px'>$39</p>", "{screen reader: $39}"),
        ("<p class=face>$29</p><p class=face style='transform: rotateY(180deg)'>$290</p>", "$29\n{hidden: $290}"),
        ("<p style='opacity: 0; animation: in 0.1s forwards'>$29</p>", "$29"),
        ("<p style='color: transparent; background: linear-gradient(red, blue); background-clip: text'>$29</p>", "$29"),
    ];
    assert_both_read(css, &cases).await;
}

#[tokio::test]
async fn a_list_says_which_features_a_plan_has() {
    let css = ".marker li::marker { content: '+ ' } .marker .no::marker { content: '× ' }
        .image li { list-style-image: url(/check.svg) } .image .no { list-style-image: url(/cross.svg) }
        .before li::before { content: ''; display: inline-block; width: 16px; height: 16px; background: url(/check.svg) }
        .before .no::before { background: url(/cross.svg) }
        .glyph li::before { content: '\\f00c' } .glyph .no::before { content: '\\f00d' }
        .tint li::before { content: '✓ '; color: green } .tint .no::before { color: #ccc }";
    let lists = ["marker", "image", "before", "glyph", "tint"]
        .map(|way| format!("<ul class={way}><li>SSO<li class=no>Audit</ul>"));
    let icons = "- {icon: check}SSO\n- {icon: cross}Audit";
    let cases = [
        (&*lists[0], "+ SSO\n× Audit"),
        (&lists[1], icons),
        (&lists[2], icons),
        (&lists[3], icons),
        (&lists[4], "- {green: ✓} SSO\n- {grey: ✓} Audit"),
        ("<ul><li style='color: #bbb'>Audit<li>SSO</ul>", "- {greyed out: Audit}\n- SSO"),
        ("<ol style='list-style-type: upper-roman' start=4><li>Terms</ol>", "IV. Terms"),
        ("<dl><dt>Colour<dd><dt>Size<dd>M</dl>", "Colour\nSize\n: M"),
        ("<span style='color: gold'>★★★</span><span style='color: #ccc'>★★</span>", "{yellow: ★★★}{grey: ★★}"),
        ("<span role=img aria-label='4 of 5'>★★★★★</span>", "{image: 4 of 5}"),
        ("<div class=bar style='width: 80%; height: 9px'></div>", "{bar: 80%}"),
    ];
    assert_both_read(css, &cases).await;
}

#[tokio::test]
async fn a_comparison_table_is_read_however_it_is_built() {
    let css = "td { width: 100px } .yes { background: url(/check.svg) } .dot { display: inline-block; width: 9px; height: 9px }
        .row { display: flex } .row > * { width: 100px } .grid { display: grid; grid-template-columns: repeat(3, 100px) }";
    let cases = [
        (
            "<table><tr><td>SSO<td style='background: red'><td class=yes></table>",
            "| SSO | {shaded red} | {icon: check} |",
        ),
        ("<table><tr><td>SSO<td><i class=dot style='background: green'></i></table>", "| SSO | {icon: green} |"),
        ("<table><tr><td>SSO<td><img src=/cross.svg alt=icon width=64 height=64></table>", "| SSO | {icon: cross} |"),
        ("<table><tr><td>SSO<td><ion-icon name=close></ion-icon></table>", "| SSO | {icon: close} |"),
        ("<table><tbody><tr><td rowspan=5>Pro<td>9<tbody><tr><td>Team<td>19</table>", "| Pro | 9 |\n| Team | 19 |"),
        (
            "<div class=grid><b></b><h4>Free</h4><h4>Pro</h4><p>Mail<p style='grid-column: span 2'>All</div>",
            "|  | Free | Pro |\n| - | - | - |\n| Mail | All {merged} | All {merged} |",
        ),
        (
            "<div class=row><p>SSO<p><p>Yes</div><div class=row><p>API<p>Yes<p></div>",
            "| SSO |  | Yes |\n| API | Yes |  |",
        ),
    ];
    assert_both_read(css, &cases).await;
}

#[tokio::test]
async fn the_browser_also_sees_order_colour_and_formulas() {
    let site = Site::start().await;
    site.add(
        "/cases",
        "<p style='display: flex; flex-direction: row-reverse'><b>Pro</b><b>Free</b>
         <p>$29<span style='color: #fff'>$49</span>
         <p><math><mn>1</mn><mfrac><mn>1</mn><mn>2</mn></mfrac></math>
         <p><button style='opacity: 0.3'>M</button>
         <select><optgroup label=EU><option>Paris<optgroup label=US><option selected>Paris</select>",
    );
    let (app, _model) = server(&site, vec![look()], &[]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/cases")})).await).await;
    let expected =
        "Free Pro\n$29{hidden: $49}\n{equation: 1 1/2}\n[M e1 faded] [](select e2 =\"{US} Paris\" or {EU} Paris)";
    assert!(told[0].ends_with(expected), "{}", told[0]);
}
