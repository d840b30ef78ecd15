use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::provider::dialect::Prompt;
use crate::provider::history::{AssistantPart, AssistantTurn, HistoryTurn, UserPart, UserTurn};
use crate::provider::replay::ReplayItem;
use crate::provider::wire::{Base64, to_body};
use crate::session::Image;

/// Google's stand-in for the signature of a call that its model did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RequestBody<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    continuation_token: Option<&'a str>,
    generation_config: GenerationConfig<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[ToolGroup<'a>; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Instruction<'a>>,
    contents: Vec<WireMessage<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GenerationConfig<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_mime_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_json_schema: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_config: Option<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolGroup<'a> {
    function_declarations: Vec<&'a RawValue>,
}

#[derive(Serialize)]
struct Instruction<'a> {
    parts: [RequestPart<'a>; 1],
}

#[derive(Serialize)]
struct WireMessage<'a> {
    role: &'static str,
    parts: Vec<RequestPart<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RequestPart<'a> {
    #[serde(flatten)]
    data: Data<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Data<'a> {
    Text(Cow<'a, str>),
    #[serde(rename = "inlineData")]
    Inline {
        mime_type: &'a str,
        data: Base64<'a>,
    },
    FunctionCall {
        id: &'a str,
        name: &'a str,
        args: &'a Value,
    },
    FunctionResponse {
        id: &'a str,
        name: &'a str,
        response: FunctionOutput<'a>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        parts: Vec<RequestPart<'a>>,
    },
}

/// Always a string: a `$ref` key inside an object would be read as a reference to a part.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum FunctionOutput<'a> {
    Output(&'a str),
    Error(&'a str),
}

pub fn body(prompt: &Prompt) -> Vec<u8> {
    let images_in_results = !prompt.model.starts_with("gemini-2");
    let mut contents = Vec::with_capacity(prompt.turns.len());
    for turn in prompt.turns {
        match turn {
            HistoryTurn::User(turn) => user(turn, images_in_results, &mut contents),
            HistoryTurn::Assistant(turn) => contents.push(model(turn)),
        }
    }
    let function_declarations = prompt.declarations();
    let body = RequestBody {
        continuation_token: prompt.continuation,
        generation_config: GenerationConfig {
            max_output_tokens: prompt.max_tokens,
            response_mime_type: prompt.format.map(|_| "application/json"),
            response_json_schema: prompt.format,
            thinking_config: prompt
                .effort
                .map(|effort| json!({ "thinkingLevel": format!("{effort:?}").to_uppercase() })),
        },
        tools: (!function_declarations.is_empty()).then_some([ToolGroup { function_declarations }]),
        system_instruction: prompt.system.map(|system| Instruction { parts: [text(system)] }),
        contents,
    };
    to_body(&body)
}

/// The turn after calls holds their results and nothing else.
fn user<'a>(turn: &'a UserTurn, images_in_results: bool, contents: &mut Vec<WireMessage<'a>>) {
    let (mut results, mut rest) = (Vec::new(), Vec::new());
    for answer in &turn.results {
        let mut parts: Vec<_> = answer.images.iter().copied().map(image).collect();
        if !images_in_results && !parts.is_empty() {
            rest.push(unsigned(Data::Text(answer.caption().into())));
            rest.append(&mut parts);
        }
        let response = if answer.is_error {
            FunctionOutput::Error(&answer.output)
        } else {
            FunctionOutput::Output(&answer.output)
        };
        results.push(unsigned(Data::FunctionResponse { id: answer.call_id, name: &answer.name, response, parts }));
    }
    rest.extend(turn.content.iter().map(|content| match content {
        UserPart::Text(words) => text(words),
        UserPart::Image(shown) => image(shown),
    }));
    let messages = [results, rest].into_iter().filter(|parts| !parts.is_empty());
    contents.extend(messages.map(|parts| WireMessage { role: "user", parts }));
}

fn model<'a>(turn: &'a AssistantTurn) -> WireMessage<'a> {
    let mut parts = Vec::with_capacity(turn.parts.len());
    // Only a step's first call has to be signed.
    let mut fallback = Some(NO_SIGNATURE);
    for (place, part) in turn.parts.iter().enumerate() {
        let mut signatures = turn.items(place).filter_map(|item| match item {
            ReplayItem::Signature { signature, start, end } => Some((signature.as_str(), *start, *end)),
            _ => None,
        });
        match part {
            AssistantPart::Text(whole) => signed_text(whole, signatures, &mut parts),
            AssistantPart::Call { id, name, input } => {
                let thought_signature = signatures.next().map(|(signature, ..)| signature).or(fallback);
                fallback = None;
                parts.push(RequestPart { data: Data::FunctionCall { id, name, args: input }, thought_signature });
            }
        }
    }
    WireMessage { role: "model", parts }
}

/// Cuts a text back into the parts that were signed and those between them.
fn signed_text<'a>(
    whole: &'a str,
    spans: impl Iterator<Item = (&'a str, usize, usize)>,
    parts: &mut Vec<RequestPart<'a>>,
) {
    let mut done = 0;
    for (signature, start, end) in spans {
        let (Some(before), Some(signed)) = (whole.get(done..start), whole.get(start..end)) else { break };
        parts.extend((!before.is_empty()).then(|| text(before)));
        parts.push(RequestPart { thought_signature: Some(signature), ..text(signed) });
        done = end;
    }
    parts.extend((done < whole.len()).then(|| text(&whole[done..])));
}

fn unsigned(data: Data) -> RequestPart {
    RequestPart { data, thought_signature: None }
}

fn text(text: &str) -> RequestPart<'_> {
    unsigned(Data::Text(text.into()))
}

fn image(image: &Image) -> RequestPart<'_> {
    unsigned(Data::Inline { mime_type: &image.media_type, data: Base64(image) })
}
