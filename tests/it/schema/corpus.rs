//! Real schemas, with valid and invalid values, from a corpus that lives outside the project.

use std::collections::HashSet;
use std::path::Path;

use errand::schema::Schema;
use serde::Deserialize;
use serde_json::Value;

use super::{ALL_TARGETS, carry, refusal, wire};

#[derive(Deserialize)]
struct Case {
    id: String,
    schema: Value,
    valid: Vec<Value>,
    invalid: Vec<Value>,
}

fn cases() -> Vec<Case> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/schemas");
    let files = std::fs::read_dir(&folder).expect("the corpus should be in ../shared/schemas");
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    files.sort();
    let text: String = files.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Names that a schema certainly declares for the object at `path`, through `properties`, `items`, `$ref` and `allOf`.
fn declared<'a>(root: &'a Value, schema: &'a Value, path: &[&str], found: &mut HashSet<&'a str>) {
    if let Some(target) = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?)) {
        return declared(root, target, path, found);
    }
    schema["allOf"].as_array().into_iter().flatten().for_each(|member| declared(root, member, path, found));
    match path {
        [] => found.extend(schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str())),
        [step, rest @ ..] => {
            let inner = [schema["properties"].get(step), schema.get("items"), schema.get("additionalProperties")];
            inner.into_iter().flatten().take(1).for_each(|inner| declared(root, inner, rest, found));
        }
    }
}

fn undeclared(schema: &Value, dropped: Vec<String>) -> Result<bool, String> {
    for pointer in &dropped {
        let steps: Vec<_> = pointer.split('/').skip(1).collect();
        let mut names = HashSet::new();
        declared(schema, schema, &steps[..steps.len() - 1], &mut names);
        if names.contains(steps[steps.len() - 1]) {
            return Err(format!("{pointer} is declared, yet was dropped"));
        }
    }
    Ok(!dropped.is_empty())
}

#[derive(Default)]
struct Score {
    obeyed: usize,
    carried: usize,
    dropping: usize,
    json_text: usize,
}

#[test]
#[ignore = "needs the corpus in ../shared/schemas; tests/run includes it when that is there"]
fn real_schemas_obey_each_provider_and_carry_their_values() {
    let cases = cases();
    let mut scores: [Score; ALL_TARGETS.len()] = Default::default();
    for case in &cases {
        let id = &case.id;
        let schema = Schema::compile(&case.schema.to_string()).unwrap_or_else(|error| panic!("{id}: {error}"));
        let original = jsonschema::options().should_validate_formats(false).build(&case.schema).unwrap();
        for ((name, rules, provider), score) in ALL_TARGETS.into_iter().zip(&mut scores) {
            let (plan, wire) = (schema.plan(rules), wire(&schema, rules));
            match refusal(provider, &wire) {
                Some(complaint) => println!("{name} {id}: {complaint:.300}"),
                None => score.obeyed += 1,
            }
            let on_wire = jsonschema::validator_for(&wire).unwrap_or_else(|error| panic!("{name} {id}: {error}"));
            let trips =
                case.valid.iter().map(|value| undeclared(&case.schema, carry(&schema, rules, &on_wire, value)?));
            match trips.collect::<Result<Vec<_>, _>>() {
                Ok(dropping) => {
                    score.carried += 1;
                    score.dropping += usize::from(dropping.contains(&true));
                }
                Err(why) => println!("{name} {id}: {why:.300}"),
            }
            score.json_text += usize::from(plan.needs_json_text());
            for value in &case.valid {
                assert_eq!(schema.read(&plan, &value.to_string()).as_ref(), Ok(value), "{name} {id}: in its own shape");
            }
            for answer in case.invalid.iter().flat_map(|value| [value.clone(), plan.unfold(value).example]) {
                match schema.read(&plan, &answer.to_string()) {
                    Ok(ready) => assert!(original.is_valid(&ready), "{name} {id}: {ready} is ready, yet invalid"),
                    Err(violations) => assert!((1..=20).contains(&violations.len()), "{name} {id}"),
                }
            }
            super::tools::assert_usable(&case.schema, rules, provider, &case.valid);
        }
    }
    let share = |count: usize| 100.0 * count as f64 / cases.len() as f64;
    println!(
        "{} schemas\n| Provider | Obeys its rules | Carries its values | Drops a key | JSON in a string |",
        cases.len()
    );
    for ((name, ..), Score { obeyed, carried, dropping, json_text }) in ALL_TARGETS.iter().zip(&scores) {
        let cells = [obeyed, carried, dropping, json_text].map(|count| format!("{:.1}% ({count})", share(*count)));
        println!("| `{name}` | {} |", cells.join(" | "));
    }
    for ((name, ..), score) in ALL_TARGETS.iter().zip(&scores) {
        assert!(share(score.obeyed) >= 99.5 && share(score.carried) >= 99.0, "{name} is below target");
    }
}
