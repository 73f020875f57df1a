//! What a node says of itself beyond memory and cores: its own resources, its label and its attributes.

use heddle_model::{Resource, ResourceTypes};

use crate::problem::quoted;
use crate::reader::Reader;
use crate::resources::parse_amount;

const AMOUNTS: &str = "yarn.nodemanager.resource-type.";
const LABELS: &str = "yarn.nodemanager.node-labels.provider";
const ATTRIBUTES: &str = "yarn.nodemanager.node-attributes.provider";
/// Hadoop puts this before the name of every attribute that a node reports.
const ATTRIBUTE_PREFIX: &str = "nm.yarn.io";

/// The amounts under `yarn.nodemanager.resource-type`. Those that are not given are zero.
pub(super) fn amounts(reader: &mut Reader, types: &ResourceTypes) -> Resource {
    let mut amounts = Resource::ZERO;
    for key in reader.keys_under(AMOUNTS) {
        let name = &key[AMOUNTS.len()..];
        let Some(index) = types.position(name) else {
            reader.text(&key);
            reader.warn(&key, format!("is ignored, because yarn.resource-types does not list {}", quoted(name)));
            continue;
        };
        let parse = |text: &str| parse_amount(text, &types.all()[index]).filter(|&own| own <= Resource::MAX_AMOUNT);
        let expected = format!("a whole number with an optional unit, of at most {}", Resource::MAX_AMOUNT);
        amounts[index] = reader.parsed(&key, &expected, parse).unwrap_or(0);
    }
    amounts
}

pub(super) fn label(reader: &mut Reader) -> Option<String> {
    let key = format!("{LABELS}.configured-node-partition");
    let parse = |text: &str| (text.is_empty() || is_name(text, "-_")).then(|| text.to_owned());
    let expected = "a label of at most 255 letters, digits, '-' and '_'";
    is_configured(reader, LABELS).then(|| reader.parsed(&key, expected, parse).unwrap_or_default())
}

/// `name,STRING,value:name,STRING,value`
pub(super) fn attributes(reader: &mut Reader) -> Option<Vec<(String, String)>> {
    let one = |text: &str| match text.split(',').map(str::trim).collect::<Vec<_>>()[..] {
        [name, "STRING", value] if is_name(name, "-_") && (value.is_empty() || is_name(value, "-_.")) => {
            Some((format!("{ATTRIBUTE_PREFIX}/{name}"), value.to_owned()))
        }
        _ => None,
    };
    let parse = |text: &str| text.split(':').filter(|item| !item.trim().is_empty()).map(one).collect();
    let key = format!("{ATTRIBUTES}.configured-node-attributes");
    let expected = "a list such as os,STRING,linux:java,STRING,17";
    is_configured(reader, ATTRIBUTES).then(|| reader.parsed(&key, expected, parse).unwrap_or_default())
}

fn is_configured(reader: &mut Reader, key: &str) -> bool {
    let provider = reader.text(key).unwrap_or_default();
    let is_config = provider.eq_ignore_ascii_case("config");
    if !is_config && !provider.is_empty() {
        reader.warn(key, format!("is ignored: Heddle has no provider {}; set it to config", quoted(&provider)));
    }
    is_config
}

fn is_name(text: &str, marks: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    text.len() <= 255 && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(allowed)
}
