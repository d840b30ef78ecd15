//! What may be saved as a variant.

use rquickjs::{CatchResultExt, CaughtError, Module, Runtime};

use crate::session::text::excerpt;
use crate::session::variant::inlinable;
use crate::store::{self, Db, SessionKey};

const MAX_NAME_CHARS: usize = 80;
const MAX_CODE_BYTES: usize = 256 << 10;
pub const MAX_VERSIONS: usize = 500;

pub fn normalize_name(typed: &str) -> String {
    excerpt(typed, MAX_NAME_CHARS + 1)
}

/// Compiles the script, so call it on a blocking thread.
pub fn validate(name: &str, css: &str, js: &str) -> Result<(), String> {
    if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) {
        return Err(format!("name must have 1 to {MAX_NAME_CHARS} characters, such as green-cta"));
    }
    if css.len().max(js.len()) > MAX_CODE_BYTES {
        return Err(format!("css and js may each hold {} KiB", MAX_CODE_BYTES >> 10));
    }
    if css.trim_start().starts_with('<') || js.trim_start().starts_with('<') {
        return Err("css and js take the code alone, with no <style> or <script> tag around it".into());
    }
    if css.lines().any(|line| line.trim_start().get(..7).is_some_and(|start| start.eq_ignore_ascii_case("@import"))) {
        return Err("css cannot use @import. Copy the rules in, or load a font with @font-face".into());
    }
    if js.is_empty() { Ok(()) } else { parse(&inlinable(js)) }
}

/// Compiles `js` and runs none of it. Only a whole function body fits both forms, so code that would close the
/// function around it is refused too.
fn parse(js: &str) -> Result<(), String> {
    let runtime = Runtime::new().map_err(|error| error.to_string())?;
    let engine = rquickjs::Context::full(&runtime).map_err(|error| error.to_string())?;
    engine.with(|scope| {
        for source in [format!("async function variant() {{{js}\n}}"), format!("[async () => {{{js}\n}}]")] {
            Module::declare(scope.clone(), "js", source).catch(&scope).map_err(|error| {
                let why = match error {
                    CaughtError::Exception(thrown) => {
                        format!("{} {}", thrown.message().unwrap_or_default(), thrown.stack().unwrap_or_default())
                    }
                    other => other.to_string(),
                };
                format!("js has a syntax error: {}", excerpt(&why, 300))
            })?;
        }
        Ok(())
    })
}

pub fn has_room(db: &Db, session: SessionKey, more: usize) -> store::Result<bool> {
    let held: usize = db.variant_names(session)?.iter().map(|(_, versions)| *versions as usize).sum();
    Ok(held + more <= MAX_VERSIONS)
}

pub fn too_many_versions() -> String {
    format!("a session holds at most {MAX_VERSIONS} versions of variants")
}
