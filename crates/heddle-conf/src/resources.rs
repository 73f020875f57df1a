//! The types of resource that a cluster counts, the bounds on one container, and amounts with units.

use heddle_model::{Resource, ResourceType, ResourceTypes};

use crate::problem::quoted;
use crate::reader::Reader;

pub(crate) const TYPES_FILE: &str = "resource-types.xml";
const TYPES: &str = "yarn.resource-types";

/// Hadoop's unit prefixes, each as a power of 1000 and a power of 1024.
const UNITS: &[(&str, i32, u32)] = &[
    ("p", -4, 0),
    ("n", -3, 0),
    ("u", -2, 0),
    ("m", -1, 0),
    ("", 0, 0),
    ("k", 1, 0),
    ("M", 2, 0),
    ("G", 3, 0),
    ("T", 4, 0),
    ("P", 5, 0),
    ("Ki", 0, 1),
    ("Mi", 0, 2),
    ("Gi", 0, 3),
    ("Ti", 0, 4),
    ("Pi", 0, 5),
];

pub(crate) fn read_types(reader: &mut Reader) -> ResourceTypes {
    let mut custom: Vec<ResourceType> = Vec::new();
    for name in reader.list(TYPES).unwrap_or_default() {
        let units = format!("{TYPES}.{name}.units");
        let known = |unit: &str| UNITS.iter().any(|(own, ..)| *own == unit).then(|| unit.to_owned());
        let unit = reader.parsed(&units, "one of p, n, u, m, k, M, G, T, P, Ki, Mi, Gi, Ti and Pi", known);
        let countable = |kind: &str| (kind == "COUNTABLE").then_some(());
        reader.parsed(&format!("{TYPES}.{name}.type"), "COUNTABLE", countable);
        let fixed_unit = match name.as_str() {
            "memory-mb" => Some("Mi"),
            "vcores" | "yarn.io/gpu" | "yarn.io/fpga" => Some(""),
            _ => None,
        };
        let unit = unit.unwrap_or_default();
        if let Some(fixed) = fixed_unit.filter(|&fixed| fixed != unit) {
            let key = if reader.is_set(&units) { &units } else { TYPES };
            reader.error(key, format!("the unit of {name} must be {fixed:?}; {}", unit_advice(&name)));
        } else if name == "memory" {
            reader.error(TYPES, "memory is always counted, as memory-mb; remove it from this list");
        } else if !is_type_name(&name) {
            let form = "start with a letter, and use letters, digits, '.', '_' and '-', after an optional domain/";
            reader.error(TYPES, format!("{} cannot name a resource; {form}", quoted(&name)));
        } else if custom.iter().any(|kind| kind.name == name) {
            reader.error(TYPES, format!("{} is listed twice; remove one", quoted(&name)));
        } else if custom.len() < Resource::MAX_TYPES && ResourceTypes::default().position(&name).is_none() {
            custom.push(ResourceType { name, unit });
        }
    }
    ResourceTypes::with(custom).unwrap_or_else(|| {
        reader.error(
            TYPES,
            format!("this passes the limit of {} types besides memory and cores", Resource::MAX_TYPES - 2),
        );
        ResourceTypes::default()
    })
}

/// The smallest and the largest container. The fair scheduler has a step of its own, and so allows a minimum of 0.
pub(crate) fn allocation_bounds(reader: &mut Reader, types: &ResourceTypes, is_fair: bool) -> (Resource, Resource) {
    let (mut smallest, mut largest) = (Resource::ZERO, Resource::ZERO);
    for (index, kind) in types.all().iter().enumerate() {
        let [minimum, maximum] = ["minimum", "maximum"].map(|end| allocation_key(reader, end, index, kind));
        let floor = i64::from(index < 2);
        let limit = if index == 1 { i32::MAX.into() } else { Resource::MAX_AMOUNT };
        let least = reader.integer(&minimum, if is_fair { 0 } else { floor }..=limit).unwrap_or(floor);
        let most = reader.integer(&maximum, floor..=i64::MAX).unwrap_or(limit).min(limit);
        if least > most && reader.is_set(&maximum) {
            reader.error(&maximum, format!("{most} is below the minimum of {least}; raise it, or lower {minimum}"));
        } else if least > most {
            reader.error(&minimum, format!("{least} is above the maximum of {most}; lower it, or raise {maximum}"));
        }
        (smallest[index], largest[index]) = (least, most);
    }
    (smallest, largest)
}

/// The step to which the fair scheduler rounds sizes.
pub(crate) fn fair_increment(reader: &mut Reader, types: &ResourceTypes) -> Resource {
    let mut increment = Resource::ZERO;
    for (index, kind) in types.all().iter().enumerate() {
        let key = allocation_key(reader, "increment", index, kind);
        let step = reader.parsed(&key, "a positive amount", |text| parse_amount(text, kind).filter(|&step| step > 0));
        increment[index] = step.unwrap_or(if index == 0 { 1024 } else { 1 });
    }
    increment
}

/// The key in force for a type's `minimum`, `maximum` or `increment`. Memory and cores each have an older one.
pub(crate) fn allocation_key(reader: &mut Reader, end: &str, index: usize, kind: &ResourceType) -> String {
    let typed = format!("{TYPES}.{}.{end}-allocation", kind.name);
    let Some(unit) = ["mb", "vcores"].get(index) else { return typed };
    let older = format!("yarn.scheduler.{end}-allocation-{unit}");
    reader.accept(&older);
    if reader.text(&typed).is_some() { typed } else { older }
}

/// A whole number with an optional unit, such as `4Gi`, in the type's own unit.
pub(crate) fn parse_amount(text: &str, kind: &ResourceType) -> Option<i64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    convert(number.trim().parse().ok()?, &text[number.len()..], kind)
}

/// An amount with no unit is taken to be in the type's own. What does not come out even is rounded down.
pub(crate) fn convert(count: u64, unit: &str, kind: &ResourceType) -> Option<i64> {
    let powers = |unit: &str| UNITS.iter().find(|(own, ..)| *own == unit).map(|&(_, tens, twos)| (tens, twos));
    let (from, to) = (powers(if unit.is_empty() { &kind.unit } else { unit })?, powers(&kind.unit)?);
    let scale = |tens: i32, twos: u32| 1000_u128.pow(tens.max(0).cast_unsigned()) * 1024_u128.pow(twos);
    let amount = u128::from(count).checked_mul(scale(from.0 - to.0, from.1))? / scale(to.0 - from.0, to.1);
    i64::try_from(amount).ok()
}

fn unit_advice(name: &str) -> &'static str {
    if name.starts_with("yarn.io/") { "remove its units" } else { "it is always counted, so remove it from the list" }
}

/// `name`, or `domain/name`.
fn is_type_name(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let (domain, name) = text.split_once('/').unwrap_or(("a", text));
    let domain_is_good = !domain.is_empty() && domain.chars().all(plain);
    domain_is_good && name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(plain)
}
