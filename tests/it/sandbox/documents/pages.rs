use axum::response::IntoResponse;
use serde_json::json;

use super::{assert_refused, call, session};
use crate::support::{Site, assert_has, assert_lacks};

/// What `fetch_url` gives for a page at `http://shop.test/a/b.html`.
async fn page(bytes: impl Into<Vec<u8>>, content_type: &'static str) -> Result<String, String> {
    let bytes = bytes.into();
    let site = Site::start(move |_| std::future::ready(([("content-type", content_type)], bytes.clone()))).await;
    let (text, _) = call(&[], "fetch_url", json!({"url": format!("{}/a/b.html", site.url)})).await?;
    Ok(text.replace(&site.url, "http://shop.test"))
}

#[tokio::test]
async fn a_page_keeps_its_title_and_text_with_absolute_links() {
    let html = r#"<!doctype html><title> Shoes &amp; more </title><style>p{}</style><script>let a = "<p>hidden"</script>
        <h1>Sale</h1><svg><title>icon</title></svg><noscript><p>Plain</p></noscript><iframe><p>hidden</iframe>
        <ul><li><a href="../cart?x=1">Cart</a><li><a href="javascript:go()">Go</a></ul>
        <p><img src="i.png" alt="Boot"> <img src="data:image/png;base64,AAAA" alt="Logo"></p>
        <table><tr><th>Size<th>Price<tr><td>42<td>9</table>"#;
    let expected = "Title: Shoes & more\n# Sale\n{image: icon}\nPlain\n- [Cart](http://shop.test/cart?x=1)\n- [Go](link)\n\
        {image: Boot} {image: Logo}\n| Size | Price |\n| - | - |\n| 42 | 9 |";
    assert_eq!(page(html, "text/html").await.unwrap(), expected);
    let based = page("<base href=/shop/><a href=x>X</a>", "application/xhtml+xml").await.unwrap();
    assert_eq!(based, "[X](http://shop.test/shop/x)");
}

#[tokio::test]
async fn the_header_s_charset_wins_and_then_the_page_s_own() {
    // Byte A4 is the euro sign in ISO-8859-15 only, which no guess would pick.
    let old_style = b"<meta http-equiv=content-type content='text/html; charset=iso-8859-15'>5 \xa4";
    assert_eq!(page(old_style, "text/html").await.unwrap(), "5 €");
    assert_eq!(page(b"<meta charset=ISO-8859-15>5 \xa4", "text/html").await.unwrap(), "5 €");
    assert_eq!(page("<meta charset=iso-8859-15>5 €", "text/html; charset=UTF-8").await.unwrap(), "5 €");
    assert_eq!(page("<meta charset=utf-16>5 €", "text/html").await.unwrap(), "5 €");
}

#[tokio::test]
async fn deep_nesting_loses_no_text() {
    for (tag, depth) in [("div", 2000), ("div", 100_000), ("b", 2000), ("blockquote", 2000), ("table><tr><td", 2000)] {
        let (open, close) = (format!("<{tag}>").repeat(depth), format!("</{tag}>").repeat(depth));
        let text = page(format!("{open}deep<script>hidden</script>{close}<p>after"), "text/html").await.unwrap();
        assert!(text.contains("deep") && text.contains("after") && !text.contains("hidden"), "{tag}: {text}");
    }
}

#[tokio::test]
async fn binary_data_is_no_page() {
    assert_refused(page((0..=255).collect::<Vec<u8>>(), "text/html").await, "binary");
}

#[tokio::test]
async fn a_table_s_values_stay_in_their_columns() {
    let html = "<table><caption>Stock</caption><tr><td>Shop<td>Item<td>Count\
        <tr><td rowspan=2>Oslo<td><p>Boot<p>a|b<td>4<tr><td><td>5<tr><td colspan=2>Total<td>9</table>";
    let expected = "Stock\n| Shop | Item | Count |\n| Oslo {merged} | Boot; a\\|b | 4 |\n| Oslo {merged} |  | 5 |\n\
        | Total {merged} | Total {merged} | 9 |";
    assert_eq!(page(html, "text/html").await.unwrap(), expected);
    let layout = page("<table><tr><td>Menu<td><h1>News</h1><table><tr><td>a<td>b</table></table>", "text/html");
    assert_eq!(layout.await.unwrap(), "Menu\n# News\n| a | b |");
}

#[tokio::test]
async fn fonts_left_open_do_not_count_as_depth() {
    let lines: String = (0..500).map(|line| format!("<p><font size={line}>line")).collect();
    assert!(page(lines + "<h1>End", "text/html").await.unwrap().ends_with("line\nline\n# End"));
}

/// Reads each piece of HTML as a line or more of one page.
async fn assert_reads(cases: &[(&str, &str)]) {
    let html: String = cases.iter().map(|(html, _)| format!("<div>{html}</div><p>§</p>")).collect();
    let text = page(html, "text/html; charset=utf-8").await.unwrap();
    let read: Vec<_> = text.split('§').map(str::trim).zip(cases).map(|(text, (html, _))| (*html, text)).collect();
    assert_eq!(read.len(), cases.len());
    read.iter().zip(cases).for_each(|(read, expected)| assert_eq!(read, expected));
}

#[tokio::test]
async fn markup_that_changes_a_value_s_meaning_is_kept() {
    assert_reads(&[
        ("$19<sup>99</sup> 10<sup>6</sup> H<sub>2</sub>O", "$19^{99} 10^{6} H_{2}O"),
        ("<del>$80</del> <s>$70</s> <ins>$64</ins>", "~~$80~~ ~~$70~~ {inserted: $64}"),
        ("<button>12</button><button disabled>24</button>", "[12](button) [24](button disabled)"),
        ("<span hidden>$39</span><span>$29</span><b style='DISPLAY:none'>$49</b>", "{hidden: $39}$29{hidden: $49}"),
        ("<ol start=3 type=a><li>x<li value=9>y<ul><li>z</ul></ol>", "c. x\ni. y\n  - z"),
        ("<a href='/l?a=1&amp;b_c=2'>Next</a>", "[Next](http://shop.test/l?a=1&b_c=2)"),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", "{equation: (1)/(x^{2})}"),
        ("<pre>a\n  b</pre><progress value=3 max=4></progress>", "```\na\n  b\n```\n{progress: 3 of 4}"),
    ])
    .await;
}

#[tokio::test]
async fn style_rules_hide_strike_raise_and_separate() {
    let css = "<style>.off{display:none} #on.off{display:inline} .was{text-decoration:line-through red}
        .cents{vertical-align:super} .chip{display:inline-block} .row{display:flex} .eur::after{content:' €'}
        .sr{position:absolute;clip:rect(0,0,0,0)} a:hover .tip{display:none} .force{display:none!important}
        @media (max-width:600px){.wide{display:none}} @media print{.wide{display:none}}
        @layer u{.hidden{display:none} .md\\:inline{@media (width>=48rem){display:inline}}}
        .plan{li:first-child{visibility:hidden}}</style>";
    assert_reads(&[
        (css, ""),
        (
            "<i class=off>1</i><i class=off id=on>2</i><i class=force style=display:inline>3</i>",
            "{hidden: 1}2{hidden: 3}",
        ),
        ("<span class=was>$80</span> $19<span class=cents>99</span> <b class=eur>5</b>", "~~$80~~ $19^{99} 5 €"),
        ("<i class=chip>12</i><i class=chip>24</i><p class=row><i>36</i><i>48</i>", "12 24\n36 48"),
        (
            "<i class=wide>a</i> <i class='hidden md:inline'>b</i> <i class=hidden>c</i> <a><i class=tip>d</i></a>",
            "a b {hidden: c} d",
        ),
        ("<span class=stars style='width:80%'></span>", "{bar: 80%}"),
        ("<span class=sr>Included</span>", "{screen reader: Included}"),
        ("<ul class=plan><li>a<li>b</ul>", "{hidden: a}\n- b"),
    ])
    .await;
}

#[tokio::test]
async fn controls_show_their_values_and_states() {
    assert_reads(&[
        ("<select><option>S<option selected>M<option disabled>L</select>", "[](select =\"M\" or S; L (disabled))"),
        (
            "<label><input type=checkbox checked hidden>Gift</label><input type=radio>",
            "[Gift](checkbox checked) [](radio unchecked)",
        ),
        ("<input placeholder=Qty value=3><input type=hidden value=x>", "[Qty](textbox =\"3\")"),
        ("<textarea>Hi</textarea><input type=submit value=Send>", "[](textbox =\"Hi\") [Send](button)"),
        ("<div role=tab aria-selected=true>Yearly</div>", "[Yearly](tab selected)"),
    ])
    .await;
}

#[tokio::test]
async fn a_comparison_table_keeps_its_icons_headings_and_spans() {
    let html = "<style>.y::before{content:'✓'}</style><table><tr><td><td><h2>Free</h2><td><h2>Pro</h2>
        <tr><th>SSO<td><i class='fa fa-xmark'></i><td><svg><use href='#check'/></svg>
        <tr><th>API<td><img src=/no.png alt=''><td class=y><tr><th>Mail<td colspan=2>All
        <tr><th>Price<td>$0<td hidden>$39<td>$29<tr hidden><th>Old<td>1<td>2
        <tr><th>Logs<td><svg><path d='M1 1'/></svg><td><svg><path d='M2 2'/></svg></table>";
    let expected = "|  | Free | Pro |\n| - | - | - |\n| SSO | {icon: xmark} | {icon: check} |\n| API | {icon: no} | ✓ |\n\
        | Mail | All {merged} | All {merged} |\n| Price | $0 {hidden: $39} | $29 |\n| {hidden: Old} | {hidden: 1} | {hidden: 2} |\n";
    let text = page(html, "text/html; charset=utf-8").await.unwrap();
    let (known, nameless) = text.split_once("| Logs | ").unwrap();
    assert_eq!(known, expected);
    let (first, second) = nameless.trim_end_matches(" |").split_once(" | ").unwrap();
    assert!(first.starts_with("{icon: ") && first != second, "{nameless}");
}

#[tokio::test]
async fn shadow_roots_and_inline_frames_are_read() {
    assert_reads(&[
        (
            "<x-plan><template shadowrootmode=open><style>b{display:none}</style><b>Old</b> <slot name=price>?</slot> \
             <slot name=unit>a month</slot></template><b slot=price>$29</b><b slot=none>unused</b></x-plan>",
            "{hidden: Old} $29 a month",
        ),
        ("<template><p>inert</p></template><iframe srcdoc='<p>$5'></iframe>", "{frame: $5}"),
        ("<iframe src='https://pay.test/f?a=1&b=2'></iframe>", "{frame, not read: https://pay.test/f?a=1&b=2}"),
    ])
    .await;
}

#[tokio::test]
async fn linked_style_sheets_and_the_site_s_own_frames_are_fetched() {
    let cdn = Site::start(async |hit| match &*hit.path {
        "/a.css" => "@import 'b.css';".into_response(),
        "/b.css" => ".yearly{display:none}".into_response(),
        _ => axum::http::StatusCode::NOT_FOUND.into_response(),
    })
    .await;
    let page = format!(
        "<link rel=stylesheet href={0}/a.css><link rel=stylesheet href={0}/gone.css>\
         <p>$29<span class=yearly>$290</span><iframe src=/frame></iframe><iframe src={0}/other></iframe>",
        cdn.url
    );
    let site = Site::start(move |hit| {
        std::future::ready(axum::response::Html(if hit.path == "/" { page.clone() } else { "<p>In stock".into() }))
    })
    .await;
    let auth = json!({"siteAuth": [{"origin": cdn.url, "headers": {"X-Key": "cdn-secret-1"}}]});
    let text = session(&[], auth, &[("fetch_url", json!({"url": site.url}))]).await.0.remove(0).unwrap();
    let expected = format!(
        "$29{{hidden: $290}}\n{{frame: In stock}}\n{{frame, not read: {}/other}}\n\
         {{1 of its style sheets not read, so hidden text may be unmarked}}",
        cdn.url
    );
    assert_eq!(text, expected);
    assert!(cdn.hits().len() == 3 && cdn.hits().iter().all(|hit| hit.header("x-key").is_empty()));
}

#[tokio::test]
async fn well_known_classes_stand_in_for_a_style_sheet_that_cannot_be_read() {
    let html = "<link rel=stylesheet href=gone.css><i class=hidden>$39</i> <i class='hidden md:inline'>$29</i> \
        <i class=line-through>$80</i>";
    assert_has(page(html, "text/html").await.unwrap(), "{hidden: $39} $29 ~~$80~~\n{1 of its style sheets not read");
}

#[tokio::test]
async fn a_stub_is_not_a_success_and_gives_its_embedded_data() {
    let data = r#"<script type="application/ld+json">{"@type": "Offer", "price": "29"}</script>"#;
    for body in [
        "<div id=root></div>",
        "<nav>Home</nav><p>Loading…</p>",
        "<noscript>Please enable JavaScript.</noscript>",
        "<div id=root><p class=skeleton><i></i></div><noscript><iframe src=https://tags.test/></iframe></noscript>",
        "<div id=app><img alt=Logo><p>Please wait…</div>",
        "<div></div><p hidden>Your session has ended",
    ] {
        let html = format!("<title>Plans</title>{data}{body}<script src=app.js></script>");
        let refusal = page(html, "text/html; charset=utf-8").await.unwrap_err();
        assert_has(&refusal, "it is a stub that its scripts fill in");
        assert_has(&refusal, r#"{"@type":"Offer","price":"29"}"#);
    }
    let partial = page("<p>Pro costs <span id=price></span><script>go()</script>", "text/html").await.unwrap();
    assert_eq!(partial, "Pro costs\n{parts of this page are empty until its scripts run}");
    assert_has(page("<body hidden><p>$29<script>go()</script>", "text/html").await.unwrap(), "$29");
    assert_eq!(page("<p>$29<script>go()</script>", "text/html").await.unwrap(), "$29");
}

#[tokio::test]
async fn the_main_content_comes_first_and_addresses_do_not_crowd_it_out() {
    let menu: String =
        (0..200).map(|n| format!("<a href='/products/some-long-product-name-{n}?from=menu'>P{n}</a> ")).collect();
    let html = format!(
        "<nav>{menu}<ul hidden><li>Careers</ul></nav><main><h1>Pro</h1><a href='/buy?plan=pro&n=1'>Buy</a></main>"
    );
    let site = Site::start(move |hit| {
        std::future::ready(axum::response::Html(if hit.path == "/" {
            html.clone()
        } else {
            hit.path.replace('&', "&amp;")
        }))
    })
    .await;
    let calls = [json!({"url": site.url}), json!({"url": "/buy?plan=pro&n=1"}), json!({"url": site.url, "full": true})];
    let results = session(&[], json!({}), &calls.map(|call| ("fetch_url", call))).await.0;
    let results: Vec<_> = results.into_iter().map(Result::unwrap).collect();
    assert!(
        results[0].starts_with("# Pro\n[Buy](/buy?plan=pro&n=1)\n{navigation}\n") && results[0].len() < 4500,
        "{}",
        results[0]
    );
    assert_has(&results[0], "link addresses left out; full=true gives them}");
    assert_has(&results[0], "{hidden text left out in 1 place}");
    assert_eq!(results[1], format!("Address: {}/buy?plan=pro&n=1\n/buy?plan=pro&n=1", site.url));
    assert_has(&results[2], "[P199](/products/some-long-product-name-199?from=menu)");
    assert_has(&results[2], "{hidden: - Careers}");
    assert_lacks(&results[2], "left out");
}

#[tokio::test]
async fn a_long_page_comes_in_parts_cut_between_rows() {
    let rows: String = (0..4000).map(|row| format!("<tr><td>{row}<td>item {row}")).collect();
    let site =
        Site::start(move |_| std::future::ready(axum::response::Html(format!("<table><tr><th>n<th>name{rows}")))).await;
    let calls = [1, 2, 3].map(|page| ("fetch_url", json!({"url": site.url, "page": page})));
    let mut results = session(&[], json!({}), &calls).await.0;
    assert_refused(results.remove(2), "the last is page 2");
    let parts: Vec<_> = results.into_iter().map(Result::unwrap).collect();
    assert!(parts[0].ends_with(" |\n[For more, call again with page=2.]"));
    assert!(parts[1].starts_with("Part 2 of 2.\n| n | name |\n| - | - |\n| "));
    assert_eq!(parts.concat().matches("| item ").count(), 4000);
}

#[tokio::test]
async fn rows_of_flex_boxes_keep_their_columns_and_what_styles_add() {
    let css = "<style>div { display: flex } .out::after { content: 'sold out' }</style>";
    let html = format!("{css}<div><input type=hidden><p>Solo<p>$9<p>1</div><div><p>Team<p>$25<p>5<p hidden></div>");
    assert_eq!(page(html, "text/html").await.unwrap(), "| Solo | $9 | 1 |\n| Team | $25 | 5 |");
    let html = format!("{css}<div><p>Solo<p hidden style='display: block'>$9<p>1</div><div><p>Team<p>$25<p>5</div>");
    assert_eq!(page(html, "text/html").await.unwrap(), "| Solo | $9 | 1 |\n| Team | $25 | 5 |");
    let html = format!("{css}<div><p>Solo<p>$9<p>1</div><div class=out><p>Team<p>$25<p>5</div>");
    assert_has(page(html, "text/html").await.unwrap(), "sold out");
}
