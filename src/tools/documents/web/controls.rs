//! Links, buttons and form fields, with their values and states.

use scraper::ElementRef;
use url::Url;

use super::elements::Attributes;
use crate::view::{Control, Node};

const ROLES: &str = "button checkbox combobox menuitemcheckbox menuitemradio option radio slider spinbutton switch tab";
/// A list of countries or time zones would drown the page.
const MAX_OPTIONS: usize = 30;

/// The control that `element` is, if any, which takes `content` as its own.
pub fn control(element: ElementRef, base: &Url, content: &mut Vec<Node>) -> Option<Node> {
    let attr = |name| element.attribute(name).map(str::trim).filter(|value| !value.is_empty());
    match element.value().name() {
        "label" => return labelled(content),
        "a" | "area" | "button" | "input" | "select" | "summary" | "textarea" => {}
        _ if attr("role").is_none() => return None,
        _ => {}
    }
    let kind = attr("type").unwrap_or("text").to_ascii_lowercase();
    let mut control = Control::default();
    let mut name = attr("aria-label").or(attr("placeholder")).or(attr("title"));
    let own_role = match (element.value().name(), kind.as_str()) {
        ("a" | "area", _) if element.attribute("href").is_some() => {
            let url = base
                .join(element.attribute("href")?)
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
            control.states.push(if element.attribute("checked").is_some() { "checked" } else { "unchecked" }.into());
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
        ("summary", _) => {
            let is_open = element.parent().and_then(ElementRef::wrap)?.attribute("open").is_some();
            control.states.push(if is_open { "expanded" } else { "collapsed" }.into());
            "button"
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
    // Many toggles and pagers show their state by a class alone.
    let classes = attr("class").unwrap_or_default().split_ascii_whitespace().filter_map(|class| match class {
        "active" | "is-active" | "selected" if current.is_none() => Some("selected"),
        "disabled" => Some("disabled"),
        _ => None,
    });
    let disables =
        |it: ElementRef| it.attribute("disabled").is_some() && (it == element || it.value().name() == "fieldset");
    let is_disabled =
        disables(element) || own_role != "link" && element.ancestors().filter_map(ElementRef::wrap).any(disables);
    for state in states.chain(current).chain(classes).chain(is_disabled.then_some("disabled")) {
        if !control.states.iter().any(|known| known == state) {
            control.states.push(state.into());
        }
    }
    control.children = std::mem::take(content);
    Some(Node::Control(Box::new(control)))
}

/// The one field in a label, with the rest of the label's `content` as its own.
fn labelled(content: &mut Vec<Node>) -> Option<Node> {
    let is_control = |node: &Node| match node {
        Node::Block(only) | Node::Spaced(only) => matches!(only[..], [Node::Control(_)]),
        node => matches!(node, Node::Control(_)),
    };
    let at = content.iter().position(is_control).filter(|at| !content[at + 1..].iter().any(is_control))?;
    let field = match content.remove(at) {
        Node::Block(mut only) | Node::Spaced(mut only) => only.pop()?,
        field => field,
    };
    match field {
        Node::Control(mut field) if field.children.is_empty() => {
            content.insert(at, Node::Text(" ".into()));
            field.children = std::mem::take(content);
            Some(Node::Control(field))
        }
        other => {
            content.insert(at, other);
            None
        }
    }
}

/// The selected options as one text, and the others.
fn options<'a>(select: ElementRef<'a>) -> (Option<String>, Vec<String>) {
    let all: Vec<_> = select.descendent_elements().filter(|option| option.value().name() == "option").collect();
    let is_disabled = |option: &ElementRef| option.attribute("disabled").is_some();
    let mut chosen: Vec<_> = (0..all.len()).filter(|&index| all[index].attribute("selected").is_some()).collect();
    if select.attribute("multiple").is_none() {
        // A browser shows the last that is marked, or else the first that can be chosen.
        chosen = chosen.pop().or(all.iter().position(|option| !is_disabled(option))).into_iter().collect();
    }
    let label = |option: &ElementRef| {
        let text = option.attribute("label").map_or_else(|| option.text().collect::<String>(), Into::into);
        text.split_whitespace().chain(is_disabled(option).then_some("(disabled)")).collect::<Vec<_>>().join(" ")
    };
    // A group is named before its first option.
    let labels = |is_chosen: bool| {
        let options = all.iter().enumerate().filter(|(index, _)| chosen.binary_search(index).is_ok() == is_chosen);
        let mut last_group = None;
        let grouped = |(_, option): (usize, &ElementRef<'a>)| {
            let group = option.parent().and_then(ElementRef::wrap).and_then(|group| group.attribute("label"));
            let is_new = std::mem::replace(&mut last_group, group) != group;
            if is_new { format!("{{{}}} {}", group.unwrap_or("no group"), label(option)) } else { label(option) }
        };
        options.map(grouped).filter(|label| !label.is_empty()).collect::<Vec<_>>()
    };
    let mut others = labels(false);
    if others.len() > MAX_OPTIONS {
        let rest = others.drain(MAX_OPTIONS..).count();
        others.push(format!("{{{rest} more}}"));
    }
    ((!chosen.is_empty()).then(|| labels(true).join("; ")), others)
}
