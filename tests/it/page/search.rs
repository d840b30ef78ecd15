//! Finding a session from the list.

use serde_json::json;

use super::{Tab, database, finished, plain_app};
use crate::support::App;

async fn titles(app: &App, name: &str, value: &str) -> Vec<String> {
    let list = app.get(&format!("/api/sessions?{}", serde_urlencoded::to_string([(name, value)]).unwrap())).await;
    list["sessions"].as_array().unwrap().iter().map(|session| session["title"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn the_list_finds_unspaced_text_an_id_and_a_user_and_nothing_for_punctuation() {
    let (_model, app) = plain_app().await;
    finished(&app, json!({"messages": App::messages("比较东京的价格方案")})).await;
    let other = finished(&app, json!({"messages": App::messages("Other"), "userId": "Carla"})).await;
    let mut tab = Tab::signed_in(&app, "/").await;
    let code = format!(
        "const found = [];
         const submit = async (text) => {{
           await page.keyboard.insertText(text); await page.keyboard.press('Enter'); await page.waitForURL(/q=/);
           found.push(await page.locator('.sessions .name').allInnerTexts()); await page.goto('/');
         }};
         for (const text of ['东京', '{}', '???']) {{ await page.keyboard.press('/'); await submit(text); }}
         await page.press('.menu summary', 'Enter'); await page.press('[name=userId]', 'Escape');
         await page.keyboard.press('Enter'); await page.focus('[name=userId]'); await submit('carla');
         return found",
        other.session_id
    );
    assert_eq!(tab.run(&code).await, json!([["比较东京的价格方案"], ["Other"], [], ["Other"]]));
}

#[tokio::test]
async fn the_width_composition_and_case_of_letters_make_no_difference() {
    let (_model, app) = plain_app().await;
    let (wide, decomposed) = ("ＡＣＭＥのｻｰﾊﾞｰ", "テ\u{3099}ータ \u{1100}\u{1161}\u{1100}\u{1167}\u{11a8}");
    finished(&app, json!({"messages": App::messages(wide), "userId": "Иван.Петров"})).await;
    finished(&app, json!({"messages": App::messages(decomposed), "userId": "deÁvila ΟδυσσέΑς"})).await;
    for (name, value, title) in [
        ("q", "acme サーバー", wide),
        ("q", "ｻｰﾊﾞｰ", wide),
        ("q", "データ", decomposed),
        ("q", "가격", decomposed),
        ("userId", "иван.петров", wide),
        ("userId", "иВАН.пЕТРОВ", wide),
        ("userId", "deávila οδυσσέας", decomposed),
        ("userId", "DEÁVILA ΟΔΥΣΣΈΑΣ", decomposed),
    ] {
        assert_eq!(titles(&app, name, value).await, [title], "{value}");
    }
    for other in ["иван", "иван.петрова"] {
        assert_eq!(titles(&app, "userId", other).await, [""; 0], "{other}");
    }
}

#[tokio::test]
async fn what_the_first_release_indexed_is_found_in_the_new_way() {
    let mut app = App::stopped_on_first_release().await;
    // Later turns of its first session: two in the index, and one on its way there.
    let rows = "INSERT INTO search (rowid, text) VALUES ((1 << 20) + 7, '比较东京的价格方案'), ((1 << 20) + 8, 'Café of 40 m²');
                INSERT INTO unindexed VALUES ((1 << 20) + 9, 'サーバーの料金');";
    database(&app).execute_batch(rows).unwrap();
    app.launch().await;
    for text in ["东京", "比较东京的价格方案", "cafe m²", "料金", "finished"] {
        assert_eq!(titles(&app, "q", text).await, ["finished."], "{text}");
    }
    assert_eq!(titles(&app, "q", "京东").await, [""; 0]);
}
