use std::io::{Cursor, Write};

use rust_xlsxwriter::{ConditionalFormatBlank, Format, FormatScript, Workbook};
use serde_json::json;

use super::{archive, assert_refused, read, rows};
use crate::support::assert_has;

const XLSX: &[u8] = include_bytes!("files/orders.xlsx");
const XLS: &[u8] = include_bytes!("files/orders.xls");
const ODS: &[u8] = include_bytes!("files/orders.ods");
const DOCX: &[u8] = include_bytes!("files/report.docx");

/// The archive with one text of one entry replaced.
fn edited(archive: &[u8], entry: &str, old: &str, new: &str) -> Vec<u8> {
    let mut original = zip::ZipArchive::new(Cursor::new(archive)).unwrap();
    let text = std::io::read_to_string(original.by_name(entry).unwrap()).unwrap();
    assert!(text.contains(old), "{text}");
    let mut copy = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for index in (0..original.len()).filter(|&index| Some(index) != original.index_for_name(entry)).collect::<Vec<_>>()
    {
        copy.raw_copy_file(original.by_index(index).unwrap()).unwrap();
    }
    copy.start_file(entry, zip::write::SimpleFileOptions::default()).unwrap();
    copy.write_all(text.replacen(old, new, 1).as_bytes()).unwrap();
    copy.finish().unwrap().into_inner()
}

#[tokio::test]
async fn a_workbook_reads_the_same_in_every_format_whatever_its_name() {
    let expected = r#"Sheet "Orders", rows 1 to 4 of 4, as CSV. Each line starts with its row's number.
1,Customer,Due,Paid at,Opens,Worked,Amount,Share,Code,Open
2,"Müller, ""Söhne""",2024-02-29,2024-03-01 14:30:00,09:05:00,36:15:00,0.3,15%,00123,TRUE
4,"東京
Branch",,,,,1234567890123,#DIV/0!
[The sheets are: "Orders", "Notes", "Old" (hidden). Choose one with sheet.]
"#;
    assert_eq!(read("orders.csv", XLSX, json!({})).await.unwrap(), expected);
    assert_eq!(read("orders", XLS, json!({})).await.unwrap(), expected);
    // LibreOffice stored that truth value as the number 1 here.
    assert_eq!(read("orders.xlsx", ODS, json!({})).await.unwrap(), expected.replace("TRUE", "TRUE {exactly 1}"));
}

#[tokio::test]
async fn sheets_and_rows_can_be_chosen() {
    for bytes in [XLSX, XLS, ODS] {
        for sheet in [" notes", "2"] {
            assert!(read("x", bytes, json!({"sheet": sheet})).await.unwrap().contains("\n3,,,far\n"));
        }
        let one = read("x", bytes, json!({"row": 2, "count": 1})).await.unwrap();
        assert!(
            one.contains("rows 2 to 2") && one.contains("sheet=\"Orders\" and row=4.") && !one.contains("東京"),
            "{one}"
        );
        assert_refused(read("x", bytes, json!({"row": 9})).await, "the last is row 4");
        assert_refused(read("x", bytes, json!({"sheet": "Sales"})).await, "The sheets are: \"Orders\"");
    }
}

#[tokio::test]
async fn following_the_hints_gives_every_row_once() {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    for row in 0..9000 {
        sheet.write(row, 0, format!("item {row}")).unwrap();
    }
    let (bytes, mut rows, mut next) = (book.save_to_buffer().unwrap(), Vec::new(), Some(1));
    while let Some(row) = next {
        let text = read("long.xlsx", &bytes, json!({"row": row})).await.unwrap();
        assert!(text.len() < 20_000 && text.contains(" 9000, as CSV"));
        rows.extend(text.lines().filter(|line| line.contains(",item")).map(String::from));
        next = text.split_once("row=").map(|(_, hint)| hint.trim_end_matches(".]\n").parse::<u32>().unwrap());
    }
    assert_eq!(rows, (0..9000).map(|row| format!("{},item {row}", row + 1)).collect::<Vec<_>>());
}

#[tokio::test]
async fn other_ways_to_store_a_cell_read_rightly() {
    let uncomputed = edited(XLSX, "xl/worksheets/sheet1.xml", "<v>0.3</v>", "");
    assert!(read("x", &uncomputed, json!({})).await.unwrap().contains(",=0.1+0.2,"));
    let blank = edited(
        &uncomputed,
        "xl/worksheets/sheet1.xml",
        "t=\"n\"><f aca=\"false\">0.1+0.2</f>",
        "t=\"str\"><f>A9</f><v></v>",
    );
    assert!(read("x", &blank, json!({})).await.unwrap().contains("36:15:00,,15%"));
    let inexact = edited(XLSX, "xl/worksheets/sheet1.xml", "<v>0.3</v>", "<v>0.30000000000000004</v>");
    assert!(read("x", &inexact, json!({})).await.unwrap().contains(",0.3,"));
    let from_1904 = edited(XLSX, "xl/workbook.xml", "dateCompatibility=\"false\"", "date1904=\"true\"");
    assert!(read("x", &from_1904, json!({})).await.unwrap().contains(",2028-03-01,"));
}

#[tokio::test]
async fn a_word_document_reads_as_markdown() {
    let expected = "{page header: Draft}\n# Quarterly report\nSales in Zürich rose by **12%**.\n1. Hire\n2. Ship\n\
                    | Region | Total |\n| - | - |\n| North_East | 1,200 |";
    assert_eq!(read("report.docx", DOCX, json!({})).await.unwrap(), expected);
}

#[tokio::test]
async fn a_bad_file_is_refused_with_its_cause() {
    assert_refused(read("x", include_bytes!("files/locked.xlsx"), json!({})).await, "encrypted");
    for bytes in [XLSX, XLS, ODS, DOCX] {
        assert_refused(read("x", &bytes[..4000], json!({})).await, "damaged");
    }
    let broken_sheet = edited(XLSX, "xl/worksheets/sheet1.xml", "</sheetData>", "<row");
    assert_refused(read("x", &broken_sheet, json!({})).await, "damaged");
    // A few bytes that stand for a hundred million cells.
    let cell = r#"<table:table-cell office:value-type="float" office:value="1" table:number-columns-repeated="9000"/>"#;
    let repeated =
        format!(r#"<table:table-row table:number-rows-repeated="10000">{cell}</table:table-row><table:table-row "#);
    assert_refused(rows(&edited(ODS, "content.xml", "<table:table-row ", &repeated), json!({})).await, "too large");
}

const PRICES: [&[u8]; 3] =
    [include_bytes!("files/prices.xlsx"), include_bytes!("files/prices.xls"), include_bytes!("files/prices.ods")];

#[tokio::test]
async fn cells_read_as_they_are_shown_with_what_is_hidden_struck_linked_or_commented() {
    let expected = r#"1,Item,Share,Price,Zip,{hidden: Cost}
2,[Boot](https://shop.test/boot?a=1&b=2),50%,"1,200 €",02134,{hidden: 900}
3,Shoe,13% {exactly 0.125},"¥1,200 {comment: Before tax}",90210,{hidden: 800}
4 {hidden},Old,100%,~~80~~,00501,{hidden: 70}
5,Both,Free,Free {merged},,{hidden: 60}
"#;
    for bytes in PRICES {
        let text = read("prices", bytes, json!({})).await.unwrap();

        assert_eq!(text.split_once('\n').unwrap().1, expected);
    }
}

#[tokio::test]
async fn a_sheet_is_saved_as_rows_with_stored_and_shown_values() {
    for bytes in PRICES {
        let saved = rows(bytes, json!({})).await.unwrap();
        let boot = json!({
            "Item": "Boot", "Item (shown)": "[Boot](https://shop.test/boot?a=1&b=2)", "Share": 0.5, "Share (shown)": "50%",
            "Price": 1200, "Price (shown)": "1,200 €", "Zip": "02134", "Cost": 900, "Cost (shown)": "{hidden: 900}",
            "(hidden row)": false,
        });
        assert_eq!((&saved[0], &saved[2]["(hidden row)"], saved.as_array().unwrap().len()), (&boot, &json!(true), 4));
        assert_eq!(saved[1]["Zip"], "90210", "a column of codes has one type");
    }
}

#[tokio::test]
async fn marks_inside_a_cell_and_after_the_rows_read_are_kept() {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    let (plain, raised) = (Format::new(), Format::new().set_font_script(FormatScript::Superscript));
    sheet.write_rich_string(0, 0, &[(&plain, "10"), (&raised, "6")]).unwrap();
    sheet.write(0, 1, "106").unwrap().write_with_format(0, 2, "ü", &Format::new().set_font_name("Wingdings")).unwrap();
    sheet
        .write_url_with_text(0, 3, "https://shop.test/a", "A")
        .unwrap()
        .write(1, 0, 2)
        .unwrap()
        .write(2, 0, 3)
        .unwrap();
    let text = read("x", &book.save_to_buffer().unwrap(), json!({"count": 1})).await.unwrap();
    assert_has(text, "\n1,10^{6},106,✓,[A](https://shop.test/a)\n[For more");
}

#[tokio::test]
async fn a_format_that_scales_or_adds_to_a_value_shows_and_colours_are_said_to_be_left_out() {
    let mut book = Workbook::new();
    let (sheet, format) = (book.add_worksheet(), |code: &str| Format::new().set_num_format(code));
    for (column, (number, code)) in (0..).zip([(5e6, "0,,"), (12e3, "0,\" €\""), (5.0, "[$€-2] General")]) {
        sheet.write_with_format(0, column, number, &format(code)).unwrap();
    }
    sheet.write_with_format(1, 0, "12", &format("\"SKU-\"@").set_background_color("#FF0000")).unwrap();
    sheet.add_conditional_format(1, 0, 1, 1, &ConditionalFormatBlank::new()).unwrap();
    let text = read("x", &book.save_to_buffer().unwrap(), json!({})).await.unwrap();
    let expected = "1,5 {exactly 5000000},12 € {exactly 12000},€ {exactly 5}\n2,SKU-12\n\
        {the colours of cells are left out}\n{conditional formats are left out: A2:B2}\n";
    assert_eq!(text.split_once('\n').unwrap().1, expected);
}

#[tokio::test]
async fn a_table_exported_as_html_under_excel_s_name_is_read_as_a_table() {
    let text = read("export.xls", b"<table><tr><th>Price<tr><td><s>80</s></table>", json!({})).await.unwrap();
    assert_eq!(text, "| Price |\n| - |\n| ~~80~~ |");
}

async fn slide(shapes: &[String]) -> String {
    let related = |kind, target| {
        format!("<Relationships><Relationship Id='a' Type='x/{kind}' Target='{target}'/></Relationships>")
    };
    let file = archive(&[
        ("_rels/.rels", &related("officeDocument", "main.xml")),
        ("_rels/main.xml.rels", &related("slide", "slide.xml")),
        ("main.xml", "<presentation><sldIdLst><sldId r:id='a'/></sldIdLst></presentation>"),
        ("slide.xml", &format!("<sld><cSld><spTree>{}</spTree></cSld></sld>", shapes.concat())),
    ]);
    read("x", &file, json!({})).await.unwrap()
}

#[tokio::test]
async fn a_slide_is_read_by_where_its_shapes_stand() {
    let shape = |(column, row, text): (i32, i32, &str)| {
        let (x, y) = (column * 2_000_000, row * 600_000);
        let place = format!("<xfrm><off x='{x}' y='{y}'/><ext cx='300000' cy='300000'/></xfrm>");
        let body =
            if text.is_empty() { String::new() } else { format!("<txBody><p><r><t>{text}</t></r></p></txBody>") };
        format!("<sp><spPr>{place}<prstGeom prst='mathPlus'/></spPr>{body}</sp>")
    };
    let shapes = [(2, 1, "Pro"), (2, 2, ""), (-1, 1, "$39"), (0, 2, "SSO"), (1, 1, "Free"), (0, 0, "Plans")].map(shape);
    let expected = "--- Slide 1 ---\nPlans\n|  | Free | Pro |\n| SSO |  | {icon: mathPlus} |\n{hidden: $39}";
    assert_eq!(slide(&shapes).await, expected);
}

#[tokio::test]
async fn a_shape_under_a_solid_one_is_marked() {
    let shape = |(fill, text)| {
        let place = "<xfrm><off x='0' y='0'/><ext cx='900000' cy='900000'/></xfrm><prstGeom prst='rect'/>";
        format!("<sp><spPr>{place}{fill}</spPr><txBody><p><r><t>{text}</t></r></p></txBody></sp>")
    };
    let shapes = [("<noFill/>", "$39"), ("<solidFill/>", "$29"), ("<solidFill><alpha/></solidFill>", "Sale")];
    assert_eq!(slide(&shapes.map(shape)).await, "--- Slide 1 ---\n{hidden: $39}\n$29\nSale");
}

#[tokio::test]
async fn slides_keep_their_marks_notes_tables_and_charts() {
    let expected = "--- Slide 1 ---\n## Offer\n- ~~$80~~ $19^{99}\n  - [Terms](https://shop.test/t?a=1&b=2)\n\
        {speaker notes: Do not mention May}\n--- Slide 2 (hidden) ---\n## Plans\n\
        | Feature | Free | Pro |\n| - | - | - |\n| SSO | Yes {merged} | Yes {merged} |\n\
        {bar chart}\n| Category | Share |\n| - | - |\n| North | 25% |\n| South | 75% |";
    assert_eq!(read("offer", include_bytes!("files/offer.pptx"), json!({})).await.unwrap(), expected);
}

#[tokio::test]
async fn a_book_is_read_in_the_order_of_its_spine() {
    let book = archive(&[
        ("mimetype", "application/epub+zip"),
        ("META-INF/container.xml", "<container><rootfile full-path='a/book.opf'/></container>"),
        (
            "a/book.opf",
            "<package><dc:title>Tales</dc:title><item id='x' href='one%20.xhtml'/><item id='y' href='b/two.xhtml'/>\
             <itemref idref='y'/><itemref idref='x'/></package>",
        ),
        ("a/one .xhtml", "<html><head><title/></head><body><p>Last</p></body></html>"),
        ("a/b/two.xhtml", "<link rel='stylesheet' href='../s.css'/><h1>First</h1><p class='was'>Cut</p>"),
        ("a/s.css", ".was { text-decoration: line-through }"),
    ]);
    assert_eq!(read("x", &book, json!({})).await.unwrap(), "Title: Tales\n# First\n~~Cut~~\nLast");
}

#[tokio::test]
async fn other_formats_are_refused_by_name() {
    let mut old = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    old.create_stream("WordDocument").unwrap();
    let files = [
        (archive(&[("mimetype", "application/vnd.oasis.opendocument.text")]), "(ODT)"),
        (archive(&[("mimetype", "application/vnd.oasis.opendocument.presentation")]), "(ODP)"),
        (archive(&[("a.csv", "1")]), "ZIP archive"),
        (br"{\rtf1\ansi Hello}".to_vec(), "(RTF)"),
        (old.into_inner().into_inner(), "(DOC)"),
    ];
    for (bytes, name) in files {
        assert_refused(read("x", &bytes, json!({})).await, name);
    }
}
