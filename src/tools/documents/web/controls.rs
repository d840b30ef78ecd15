//! Links, buttons and form fields, with their values and states.

use scraper::ElementRef;
use url::Url;

use crate::view::{Control, Node};

const ROLES: &str = "button checkbox combobox menuitemcheckbox menuitemradio option radio slider spinbutton switch tab";
/// A list of countries or time zones would drown the page.
const MAX_OPTIONS: usize = 30;

/// The control that `element` is, if any, which takes `content` as its own.
pub fn control(element: ElementRef, base: &Url, content: &mut Vec<Node>) -> Option<Node> {
    let attr = |name| element.attr(name).map(str::trim).filter(|value| !value.is_empty());
    let kind = attr("type").unwrap_or("text").to_ascii_lowercase();
    let mut control = Control::default();
    let mut name = attr("aria-label").or(attr("placeholder")).or(attr("title"));
    let own_role = match (element.value().name(), kind.as_str()) {
        ("a" | "area", _) if element.attr("href").is_some() => {
            let url = base
                .join(element.attr("href")?)
                .ok()
                .filter(|_| attr("href").is_none_or(|href| !href.starts_with('#')));
            match url.as_ref().map(Url::scheme) {
                // One chapter of a book leads to another.
                Some("file") => return None,
                Some("javascript" | "data") | None => {}
                Some(_) => control.target = url?.into(),
            }
            // A link's title nearly always repeats its text or its address.
            name = attr("aria-label").or(attr("alt")).or(name.filter(|_| content.is_empty()));
            "link"
        }
        ("input", "hidden") => return None,
        ("input", "submit" | "button" | "reset" | "image") => {
            name = attr("value").or(attr("alt")).or(name).or(Some(&kind));
            "button"
        }
        ("input", "checkbox" | "radio") => {
            control.states.push(if element.attr("checked").is_some() { "checked" } else { "unchecked" }.into());
            &kind
        }
        ("input", "password") => "password",
        ("input", _) => {
            control.value = attr("value").map(Into::into);
            if matches!(kind.as_str(), "text" | "search" | "email" | "tel" | "url") { "textbox" } else { &kind }
        }
        ("textarea", _) => {
            control.value = Some(element.text().collect()).filter(|text: &String| !text.trim().is_empty());
            "textbox"
        }
        ("select", _) => {
            (control.value, control.options) = options(element);
            "select"
        }
        ("button", _) => "button",
        _ => "",
    };
    let role = attr("role").filter(|role| ROLES.split(' ').any(|known| known == *role));
    control.role = role.filter(|_| control.target.is_empty()).or((!own_role.is_empty()).then_some(own_role))?.into();
    control.name = name.unwrap_or_default().into();
    control.value = control.value.or(attr("aria-valuetext").or(attr("aria-valuenow")).map(Into::into));

    let states = [
        ("aria-checked", "true", "checked"),
        ("aria-checked", "false", "unchecked"),
        ("aria-checked", "mixed", "mixed"),
        ("aria-selected", "true", "selected"),
        ("aria-pressed", "true", "pressed"),
        ("aria-disabled", "true", "disabled"),
    ];
    let states = states.into_iter().filter(|(name, value, _)| attr(name) == Some(value)).map(|(.., state)| state);
    let current = attr("aria-current").filter(|current| *current != "false").map(|_| "current");
    control.states.extend(states.chain(current).chain(element.attr("disabled").map(|_| "disabled")).map(Into::into));
    control.states.dedup();
    control.children = std::mem::take(content);
    Some(Node::Control(Box::new(control)))
}

/// The selected options as one text, and the others.
fn options(select: ElementRef) -> (Option<String>, Vec<String>) {
    let all: Vec<_> = select.descendent_elements().filter(|option| option.value().name() == "option").collect();
    let is_disabled = |option: &ElementRef| option.attr("disabled").is_some();
    let mut chosen: Vec<_> = (0..all.len()).filter(|&index| all[index].attr("selected").is_some()).collect();
    if select.attr("multiple").is_none() {
        // A browser shows the last that is marked, or else the first that can be chosen.
        chosen = chosen.pop().or(all.iter().position(|option| !is_disabled(option))).into_iter().collect();
    }
    let label = |option: &ElementRef| {
        let text = option.attr("label").map_or_else(|| option.text().collect::<String>(), Into::into);
        text.split_whitespace().chain(is_disabled(option).then_some("(disabled)")).collect::<Vec<_>>().join(" ")
    };
    let others = all.iter().enumerate().filter(|(index, _)| chosen.binary_search(index).is_err());
    let mut others: Vec<_> = others.map(|(_, option)| label(option)).filter(|label| !label.is_empty()).collect();
    if others.len() > MAX_OPTIONS {
        let rest = others.drain(MAX_OPTIONS..).count();
        others.push(format!("{{{rest} more}}"));
    }
    let value = chosen.iter().map(|&index| label(&all[index])).collect::<Vec<_>>().join("; ");
    ((!chosen.is_empty()).then_some(value), others)
}
