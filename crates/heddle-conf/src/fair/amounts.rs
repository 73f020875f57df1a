//! The four ways in which an allocation file writes resources.

use heddle_model::{Amount, Resource, ResourceTypes};

use crate::problem::quoted;

const FORMS: &str = r#"write "1024 mb, 2 vcores", "memory-mb=1024, vcores=2", "50%" or "50% memory, 25% cpu""#;

/// One for each resource type. `None` is a type that a list of `name=value` leaves out.
pub(super) type Amounts = [Option<Amount>; Resource::MAX_TYPES];

pub(super) fn parse(text: &str, types: &ResourceTypes) -> Result<Amounts, String> {
    if text.contains('=') { by_name(text, types) } else { by_unit(&text.to_lowercase(), types).ok_or(FORMS.to_owned()) }
}

fn by_name(text: &str, types: &ResourceTypes) -> Result<Amounts, String> {
    let (mut amounts, percentages): (Amounts, bool) = (Amounts::default(), text.contains('%'));
    for item in text.trim_end_matches(',').split(',') {
        let (name, value) = item.split_once('=').ok_or("write every resource as name=value")?;
        let (name, value) = (name.trim(), value.trim());
        let position = types.position(name).ok_or_else(|| {
            let known: Vec<&str> = types.all().iter().map(|kind| kind.name.as_str()).collect();
            format!("there is no resource {}; use {}, or add it to yarn.resource-types", quoted(name), known.join(", "))
        })?;
        amounts[position] = Some(if percentages {
            let share = value.strip_suffix('%').and_then(|number| percentage(number.trim()));
            share.ok_or_else(|| format!("give {name} as a percentage, since they cannot be mixed with amounts"))?
        } else {
            let amount = value.parse().ok().filter(|&amount: &i64| amount >= 0);
            let amount = amount.ok_or_else(|| format!("give {name} as a whole number with no unit"))?;
            Amount::Absolute(amount.min(Resource::MAX_AMOUNT))
        });
    }
    Ok(amounts)
}

/// Where this form names memory and cores, it gives nothing of the other types.
fn by_unit(text: &str, types: &ResourceTypes) -> Option<Amounts> {
    let (memory, cores) = match terms(text)?[..] {
        [(number, "%")] => return Some([Some(percentage(number)?); Resource::MAX_TYPES]),
        [one, other] if one.1.starts_with('m') || one.1.ends_with("memory") => (one, other),
        [one, other] => (other, one),
        _ => return None,
    };
    let whole = |number: &str| {
        let (digits, fraction) = number.split_once('.').unwrap_or((number, ""));
        digits.parse::<i32>().ok().filter(|_| !fraction.contains('.')).map(|count| Amount::Absolute(count.into()))
    };
    let percent_of = |unit: &str, name: &str| unit.strip_prefix('%').is_some_and(|rest| rest.trim() == name);
    let both = if memory.1.starts_with("mb") && cores.1.starts_with("vcores") {
        [whole(memory.0)?, whole(cores.0)?]
    } else if percent_of(memory.1, "memory") && percent_of(cores.1, "cpu") {
        [percentage(memory.0)?, percentage(cores.0)?]
    } else {
        return None;
    };
    let custom = |position: usize| (position < types.all().len()).then_some(Amount::Absolute(0));
    Some(std::array::from_fn(|position| both.get(position).copied().or(custom(position))))
}

/// Each number with the words after it. Hadoop would take `1,024 mb` for 24 MB, where this finds a third term.
fn terms(text: &str) -> Option<Vec<(&str, &str)>> {
    let (mut terms, mut rest) = (Vec::new(), text);
    while !rest.is_empty() && terms.len() < 3 {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let (unit, next) = after.split_at(after.find(|c: char| c.is_ascii_digit() || c == '-').unwrap_or(after.len()));
        terms.push((number, unit.trim().trim_end_matches(',').trim_end()));
        rest = next;
    }
    Some(terms)
}

fn percentage(number: &str) -> Option<Amount> {
    let percent = number.parse::<f64>().ok().filter(|_| number.starts_with(|c: char| c.is_ascii_digit()))?;
    Some((percent / 100.0) as f32).filter(|share| share.is_finite()).map(Amount::OfCluster)
}
