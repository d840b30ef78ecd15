//! The files of `static/`, compiled in.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use regex::Regex;
use sha2::{Digest, Sha256};

use super::reply::PageResult;
use crate::service::Error;

macro_rules! joined {
    ($($name:literal),* in $folder:literal) => {
        compact(concat!($(include_str!(concat!("../../static/", $folder, $name))),*))
    };
}

/// Each file's name, media type and text. A page needs one request for its styles and one for its script.
static FILES: LazyLock<[(&str, &str, String); 3]> = LazyLock::new(|| {
    let styles = joined!("base.css", "list.css", "session.css", "card.css", "variants.css", "tasks.css" in "");
    let script = joined!(
        "times.js", "focus.js", "morph.js", "access.js", "problems.js", "draft.js", "transcript.js", "follow.js",
        "poll.js", "forms.js", "clipboard.js", "keys.js", "main.js" in "page/"
    );
    [
        ("page.css", "text/css; charset=utf-8", styles),
        ("page.js", "text/javascript; charset=utf-8", script),
        ("icon.svg", "image/svg+xml", include_str!("../../static/icon.svg").into()),
    ]
});

/// Drops indentation, the comments that begin a line, and the imports, which joined modules have no need of.
fn compact(source: &str) -> String {
    let needless = Regex::new(r"(?m)^\s*(?:(?:/\*(?s:.*?)\*/|//.*|import .*)\r?\n?)?").expect("a valid pattern");
    needless.replace_all(source, "").into_owned()
}

/// Changes whenever a file does, so that browsers may keep each for good.
pub fn version() -> &'static str {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        hex::encode(&FILES.iter().fold(Sha256::new(), |hash, (_, _, text)| hash.chain_update(text)).finalize()[..6])
    });
    &VERSION
}

pub async fn serve(Path(name): Path<String>) -> PageResult<Response> {
    let (_, media_type, text) = FILES.iter().find(|(known, ..)| *known == name).ok_or(Error::NotFound("file"))?;
    Ok(([("content-type", *media_type), ("cache-control", "max-age=31536000, immutable")], text.as_str())
        .into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compacting_keeps_all_code() {
        let source = "// Why.\n\nimport { a } from \"./a.js\";\n/**\n * What.\n */\nf(\"//\");\n  /** @type {A} */ (b).c();\n*, p {}\n";
        assert_eq!(compact(source), "f(\"//\");\n (b).c();\n*, p {}\n");
    }
}
