use serde_json::json;

use super::{archive, read};

/// Reads a DOCX with this body. Its elements have no prefixes, which the reader ignores.
async fn word(body: &str) -> String {
    let related = |kind: &str, target: &str| format!("<Relationship Id='{kind}' Type='x/{kind}' Target='{target}'/>");
    let parts = ["styles", "numbering", "comments", "footnotes"].map(|kind| related(kind, &format!("{kind}.xml")));
    let link =
        "<Relationship Id='r1' Type='x/hyperlink' Target='https://shop.test/?a=1&amp;b=2' TargetMode='External'/>";
    let level = |index, format, text| {
        format!("<lvl ilvl='{index}'><start val='1'/><numFmt val='{format}'/><lvlText val='{text}'/></lvl>")
    };
    let numbering = format!(
        "<numbering><abstractNum abstractNumId='0'>{}{}</abstractNum><num numId='1'><abstractNumId val='0'/></num>\
         <num numId='2'><abstractNumId val='0'/><lvlOverride ilvl='0'><startOverride val='7'/></lvlOverride></num></numbering>",
        level(0, "decimal", "%1."),
        level(1, "lowerLetter", "%1(%2)")
    );
    let styles = "<styles><style styleId='Secret'><rPr><vanish/></rPr></style><style styleId='Aside'><basedOn val='Secret'/></style>\
        <style styleId='Clause'><pPr><numPr><numId val='1'/></numPr></pPr></style></styles>";
    let file = archive(&[
        ("_rels/.rels", &format!("<Relationships>{}</Relationships>", related("officeDocument", "word/main.xml"))),
        ("word/_rels/main.xml.rels", &format!("<Relationships>{}{link}</Relationships>", parts.concat())),
        ("word/main.xml", &format!("<document><body>{body}</body></document>")),
        ("word/styles.xml", styles),
        ("word/numbering.xml", &numbering),
        (
            "word/comments.xml",
            "<comments><comment id='0' author='Ann'><p><r><t>Too low?</t></r></p></comment></comments>",
        ),
        ("word/footnotes.xml", "<footnotes><footnote id='2'><p><r><t>Before tax</t></r></p></footnote></footnotes>"),
    ]);
    read("x", &file, json!({})).await.unwrap()
}

fn run(properties: &str, text: &str) -> String {
    format!("<r><rPr>{properties}</rPr><t>{text}</t></r>")
}

#[tokio::test]
async fn struck_hidden_raised_and_revised_text_is_marked() {
    let runs = [
        run("<strike/>", "$8") + &run("<dstrike/>", "0") + &run("<strike val='0'/>", " $19"),
        run("<vertAlign val='superscript'/>", "99") + &run("<vanish/>", "cost 5"),
        "</p><p>".to_owned() + &run("<rStyle val='Aside'/>", "margin 14") + "</p><p>",
        "<del author='Bo'><r><delText>30</delText></r></del><ins author='Bo'><r><t>60</t></r></ins>".into(),
        run("", " days") + "<r><commentReference id='0'/><footnoteReference id='2'/></r>",
    ];
    let expected = "~~$80~~ $19^{99}{hidden: cost 5}\n{hidden: margin 14}\n\
        {deleted by Bo: 30}{inserted by Bo: 60} days{comment by Ann: Too low?}{footnote: Before tax}";
    assert_eq!(word(&format!("<p>{}</p>", runs.concat())).await, expected);
}

#[tokio::test]
async fn equations_keep_their_structure() {
    let (x, two) = (run("", "x"), run("", "2"));
    let fraction = format!("<f><num>{}</num><den>{two}</den></f>", run("", "a+b"));
    let math = format!("{fraction}{}<sSup><e>{x}</e><sup>{two}</sup></sSup><rad><deg/><e>{x}</e></rad>", run("", "="));
    assert_eq!(word(&format!("<p><oMath>{math}</oMath></p>")).await, "{equation: (a+b)/2 =x^{2}√(x)}");
}

#[tokio::test]
async fn lists_have_the_numbers_that_word_shows() {
    let item = |list, level| {
        format!("<p><pPr><numPr><ilvl val='{level}'/><numId val='{list}'/></numPr></pPr>{}</p>", run("", "x"))
    };
    let styled = format!("<p><pPr><pStyle val='Clause'/></pPr>{}</p>", run("", "x"));
    let body = [item(1, 0), item(1, 1), item(1, 1), styled, item(1, 1), item(2, 0), item(2, 0)].concat();
    assert_eq!(word(&body).await, "1. x\n  1(a) x\n  1(b) x\n2. x\n  2(a) x\n7. x\n8. x");
}

#[tokio::test]
async fn links_ticks_pictures_and_merged_cells_are_kept() {
    let field = |inside: &str, text: &str| {
        format!(
            "<r><fldChar fldCharType='begin'>{inside}<fldChar fldCharType='separate'/></r>{text}<r><fldChar fldCharType='end'/></r>"
        )
    };
    let paragraphs = [
        format!("<hyperlink r:id='r1'>{}</hyperlink>", run("", "Shop")),
        field(r#"</fldChar><instrText> HYPERLINK "https://shop.test/f" </instrText>"#, &run("", "Field")),
        field("<ffData><checkBox><default val='0'/><checked/></checkBox></ffData></fldChar>", &run("", " Agreed")),
        "<r><sym font='Wingdings' char='F0FC'/><sym font='Wingdings' char='F0FB'/></r>".into(),
        "<r><drawing><docPr descr='Floor plan'/><blip/></drawing><drawing/></r>".into(),
    ];
    let cell = |properties: &str, text| format!("<tc><tcPr>{properties}</tcPr><p>{}</p></tc>", run("", text));
    let rows = [
        cell("", "Shop") + &cell("", "Free") + &cell("", "Pro"),
        cell("<vMerge val='restart'/>", "Oslo") + &cell("<gridSpan val='2'/>", "Yes"),
        cell("<vMerge/>", "") + &cell("", "1") + &cell("", "2"),
    ];
    let body = format!("<p>{}</p><tbl><tr>{}</tr></tbl>", paragraphs.join("</p><p>"), rows.join("</tr><tr>"));
    let expected = "[Shop](https://shop.test/?a=1&b=2)\n[Field](https://shop.test/f)\n☒ Agreed\n✓✗\n{image: Floor plan}{drawing}\n\
        | Shop | Free | Pro |\n| - | - | - |\n| Oslo {merged} | Yes {merged} | Yes {merged} |\n| Oslo {merged} | 1 | 2 |";
    assert_eq!(word(&body).await, expected);
}

#[tokio::test]
async fn white_text_raised_text_and_changed_or_shaded_cells_are_marked() {
    let white = run("<color val='FFFFFF'/>", "$39");
    let cell = |properties: &str, content: &str| format!("<tc><tcPr>{properties}</tcPr><p>{content}</p></tc>");
    let cells = [cell("", &white), cell("<shd fill='00B050'/>", ""), cell("<cellDel/>", &run("", "9"))].concat();
    let (cents, struck) = (run("", " $19") + &run("<position val='8'/>", "99"), run("<strike/>", "x"));
    let body = format!("<p>{white}{cents} <oMath>{struck}</oMath></p><tbl><tr>{cells}</tr></tbl>");
    let expected =
        "{white text: $39} $19^{99}{equation: ~~x~~}\n| $39 | {shaded green} | 9; {cell deleted} |\n| - | - | - |";
    assert_eq!(word(&body).await, expected);
}

#[tokio::test]
async fn a_header_that_is_switched_off_says_so_and_a_footnote_keeps_its_comment() {
    let related = |id: &str, kind: &str| format!("<Relationship Id='{id}' Type='x/{kind}' Target='{id}.xml'/>");
    let parts =
        [related("all", "header"), related("first", "header"), related("f", "footnotes"), related("c", "comments")];
    let paragraph = |text, more: &str| format!("<p>{}<r>{more}</r></p>", run("", text));
    let read_with = async |section: &str| {
        let headers = "<headerReference type='default' r:id='all'/><headerReference type='first' r:id='first'/>";
        let body = paragraph("Price", "<footnoteReference id='2'/>");
        let footnote = paragraph("Before tax", "<commentReference id='0'/>");
        let file = archive(&[
            ("_rels/.rels", &format!("<Relationships>{}</Relationships>", related("main", "officeDocument"))),
            ("_rels/main.xml.rels", &format!("<Relationships>{}</Relationships>", parts.concat())),
            ("main.xml", &format!("<document><body>{body}<sectPr>{headers}{section}</sectPr></body></document>")),
            ("all.xml", &format!("<hdr>{}</hdr>", paragraph("Final", ""))),
            ("first.xml", &format!("<hdr>{}</hdr>", paragraph("Draft", ""))),
            ("f.xml", &format!("<footnotes><footnote id='2'>{footnote}</footnote></footnotes>")),
            (
                "c.xml",
                &format!("<comments><comment id='0' author='Ann'>{}</comment></comments>", paragraph("Which?", "")),
            ),
        ]);
        read("x", &file, json!({})).await.unwrap()
    };
    let expected =
        "{page header: Final}\n{unused page header: Draft}\nPrice{footnote: Before tax}\n{comment by Ann: Which?}";
    assert_eq!(read_with("").await, expected);
    assert_eq!(read_with("<titlePg/>").await, expected.replace("unused ", ""));
}

#[tokio::test]
async fn size_and_capitals_are_kept_where_they_change_the_meaning() {
    let sized = |half_points: u8, text| run(&format!("<sz val='{half_points}'/>"), text);
    let runs =
        [sized(40, "$19"), sized(20, "99 for 1"), sized(21, "00"), run("<caps/>", " 5 mW "), run("<caps/>", "lamps")];
    assert_eq!(word(&format!("<p>{}</p>", runs.concat())).await, "$19 99 for 100 {shown in upper case: 5 mW} lamps");
}
