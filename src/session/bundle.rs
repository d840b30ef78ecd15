//! Joins our JavaScript modules into one expression, for engines and pages that are given no module loader.

/// An expression whose value is the modules' `entry`. They share one scope, so each must come after
/// those that it needs while loading.
pub fn bundle(modules: &[&str]) -> String {
    let mut source = String::from("(() => {'use strict'; {\n");
    let mut lines = modules.iter().flat_map(|module| module.lines());
    while let Some(line) = lines.next() {
        if line.starts_with("import ") {
            if !line.ends_with(';') {
                lines.find(|line| line.ends_with(';'));
            }
            continue;
        }
        source.push_str(line.strip_prefix("export ").unwrap_or(line).trim_start());
        source.push('\n');
    }
    source + "return entry; }})()"
}
