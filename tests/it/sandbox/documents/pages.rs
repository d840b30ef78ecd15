use serde_json::json;

use super::{assert_refused, call};
use crate::support::Site;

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
    let expected = "Title: Shoes & more\n\n# Sale\n\nPlain\n\n- [Cart](http://shop.test/cart?x=1)\n- Go\n\n\
        ![Boot](http://shop.test/a/i.png) ![Logo](data:)\n\n| Size | Price |\n| - | - |\n| 42 | 9 |";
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
    let expected =
        "Stock\n\n| Shop | Item | Count |\n| - | - | - |\n| Oslo | Boot a\\|b | 4 |\n|  |  | 5 |\n| Total |  | 9 |";
    assert_eq!(page(html, "text/html").await.unwrap(), expected);
    let layout = page("<table><tr><td>Menu<td><h1>News</h1><table><tr><td>a<td>b</table></table>", "text/html");
    assert_eq!(layout.await.unwrap(), "Menu\n\n# News\n\n| a | b |\n| - | - |");
}

#[tokio::test]
async fn fonts_left_open_do_not_count_as_depth() {
    let lines: String = (0..500).map(|line| format!("<p><font size={line}>line")).collect();
    assert!(page(lines + "<h1>End", "text/html").await.unwrap().ends_with("line\n\nline\n\n# End"));
}
