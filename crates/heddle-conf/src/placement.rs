//! A capacity file's placement rules: the lists of mappings, or JSON.

mod json;
mod targets;

use heddle_model::{Fallback, MappingAction, MappingRule, Matcher, PlacementRules, QueuePolicy};

use crate::problem::quoted;
use crate::reader::Reader;
use targets::Targets;

const FORMAT: &str = "yarn.scheduler.capacity.mapping-rule-format";
const MAPPINGS: &str = "yarn.scheduler.capacity.queue-mappings";
const OVERRIDE: &str = "yarn.scheduler.capacity.queue-mappings-override.enable";
const ENGINES: &str = "yarn.scheduler.queue-placement-rules";
const BY_APP_NAME: &str = "yarn.scheduler.queue-placement-rules.app-name";

pub(crate) fn read_capacity(reader: &mut Reader, root: &QueuePolicy) -> PlacementRules {
    for engine in reader.list(ENGINES).unwrap_or_default() {
        if engine != "user-group" && engine != "app-name" {
            reader.error(ENGINES, format!("Heddle cannot load {}; use user-group or app-name", quoted(&engine)));
        }
    }
    let format =
        reader.parsed(FORMAT, "legacy or json", |text| ["legacy", "json"].into_iter().find(|&own| own == text));
    let format = format.unwrap_or("legacy");
    let other_format = if format == "json" { [MAPPINGS, BY_APP_NAME] } else { [json::INLINE, json::FILE] };
    for key in other_format {
        if reader.text(key).is_some_and(|text| !text.is_empty()) {
            reader.warn(key, format!("is ignored, because {FORMAT} is {format}"));
        }
    }
    let targets = Targets::new(root);
    let rules = if format == "json" { json::read(reader, &targets) } else { read_lists(reader, &targets) };
    PlacementRules::Mappings { rules, overrides: reader.boolean(OVERRIDE).unwrap_or(false) }
}

fn read_lists(reader: &mut Reader, targets: &Targets) -> Vec<MappingRule> {
    let mut rules = Vec::new();
    for (key, form) in [(MAPPINGS, "u:USER:QUEUE or g:GROUP:QUEUE"), (BY_APP_NAME, "APPLICATION:QUEUE")] {
        for item in reader.list(key).unwrap_or_default() {
            let parts: Vec<&str> = item.split(':').map(str::trim).filter(|part| !part.is_empty()).collect();
            let (matcher, path) = match (key, parts.as_slice()) {
                (MAPPINGS, &["u", "%user", path]) => (Matcher::All, path),
                (MAPPINGS, &["u", user, path]) => (Matcher::User(user.to_owned()), path),
                (MAPPINGS, &["g", group, path]) => (Matcher::Group(group.to_owned()), path),
                (BY_APP_NAME, &[name, path]) => (Matcher::Application(name.to_owned()), path),
                _ => {
                    reader.error(key, format!("{} is not of the form {form}", quoted(&item)));
                    continue;
                }
            };
            if let Err(fault) = targets.check(path) {
                reader.error(key, format!("{}: {fault}", quoted(&item)));
            }
            let action = MappingAction::Place { path: path.to_owned(), create: true, fallback: Fallback::PlaceDefault };
            rules.push(MappingRule { matcher, action });
        }
    }
    rules
}
