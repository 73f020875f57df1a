//! `hadoop.security.auth_to_local`: from a principal to a user's name.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::Principal;

/// The first rule that applies gives the name.
#[derive(Clone, Debug)]
pub struct NameRules {
    rules: Vec<Rule>,
    /// The mechanism `mit`: a name may keep a `/` or an `@`, and so a principal that no rule fits is its own name.
    is_lenient: bool,
}

#[derive(Clone, Debug)]
enum Rule {
    /// The first part, in the default realm.
    Default,
    Custom {
        parts: usize,
        format: String,
        filter: Option<Regex>,
        edit: Option<Edit>,
        lowers: bool,
    },
}

#[derive(Clone, Debug)]
struct Edit {
    from: Regex,
    to: String,
    is_global: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{rule:?} {why}")]
pub struct BadRule {
    rule: String,
    why: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("hadoop.security.auth_to_local gives no user name for {0:.300}")]
pub struct Unmapped(String);

static RULE: LazyLock<Regex> = LazyLock::new(|| {
    let (head, filter) = (r"RULE:\[(?<parts>[0-9]+):(?<format>[^\]]*)\]", r"\((?<filter>[^)]*)\)");
    let edit = "s/(?<from>[^/]*)/(?<to>[^/]*)/(?<global>g)?";
    pattern(&format!("^(?:DEFAULT|{head}(?:{filter})?(?:{edit})?)/?(?<lowers>L)?"))
});
static PART: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$([0-9]*)"));
/// Java's way to quote in a pattern, which Cloudera's rules use.
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\Q(.*?)\\E"));

impl NameRules {
    pub fn parse(text: &str, is_lenient: bool) -> Result<NameRules, BadRule> {
        let (mut rest, mut rules) = (text.trim(), Vec::new());
        while !rest.is_empty() {
            let bad = |rule: &str, why| BadRule { rule: rule.chars().take(120).collect(), why };
            let expected = "is not DEFAULT or a rule such as RULE:[2:$1@$0](rm@EXAMPLE.COM)s/.*/yarn/";
            let found = RULE.captures(rest).ok_or_else(|| bad(rest.lines().next().unwrap_or(rest), expected.into()))?;
            rules.push(Rule::new(&found).map_err(|why| bad(&found[0], why))?);
            rest = rest[found[0].len()..].trim_start();
        }
        Ok(NameRules { rules, is_lenient })
    }

    /// A name with neither host nor realm is a user's name already.
    pub fn user(&self, principal: &str, default_realm: &str) -> Result<String, Unmapped> {
        let unmapped = || Unmapped(principal.to_owned());
        let Principal { name, host, realm } = Principal::parse(principal).ok_or_else(unmapped)?;
        if host.is_none() && realm.is_none() {
            return Ok(name.to_owned());
        }
        let parts: Vec<&str> = [realm.unwrap_or(default_realm), name].into_iter().chain(host).collect();
        let user = self.rules.iter().find_map(|rule| rule.apply(&parts, default_realm));
        Some(user.unwrap_or_else(|| principal.to_owned()))
            .filter(|user| !user.is_empty() && (self.is_lenient || !user.contains(['/', '@'])))
            .ok_or_else(unmapped)
    }
}

/// `DEFAULT` alone.
impl Default for NameRules {
    fn default() -> NameRules {
        NameRules { rules: vec![Rule::Default], is_lenient: false }
    }
}

impl Rule {
    fn new(found: &Captures) -> Result<Rule, String> {
        let text = |name| found.name(name).map(|part| part.as_str());
        let Some(format) = text("format") else { return Ok(Rule::Default) };
        let parts: usize = found["parts"].parse().map_err(|_| "has too many parts")?;
        if let Some(part) = PART.captures_iter(format).find(|part| !part[1].parse().is_ok_and(|at: usize| at <= parts))
        {
            return Err(format!("has {}, where only $0 to ${parts} stand for anything", &part[0]));
        }
        let compile = |text: &str| {
            Regex::new(&QUOTED.replace_all(text, |found: &Captures| regex::escape(&found[1]))).map_err(|error| {
                format!("has a pattern that cannot be used: {}", error.to_string().lines().last().unwrap_or_default())
            })
        };
        let filter = text("filter").map(|filter| compile(&format!("^(?:{filter})$"))).transpose()?;
        let edit = match text("from").map(compile).transpose()? {
            Some(from) => {
                let to = replacement(&found["to"], from.captures_len()).ok_or("has a $ that names no group")?;
                Some(Edit { from, to, is_global: text("global").is_some() })
            }
            None => None,
        };
        Ok(Rule::Custom { parts, format: format.to_owned(), filter, edit, lowers: text("lowers").is_some() })
    }

    /// `given` is the realm, then the name's parts.
    fn apply(&self, given: &[&str], default_realm: &str) -> Option<String> {
        let Rule::Custom { parts, format, filter, edit, lowers } = self else {
            return (given[0] == default_realm).then(|| given[1].to_owned());
        };
        if given.len() - 1 != *parts {
            return None;
        }
        let name = PART.replace_all(format, |part: &Captures| part[1].parse().map_or("", |at: usize| given[at]));
        if filter.as_ref().is_some_and(|filter| !filter.is_match(&name)) {
            return None;
        }
        let name = match edit {
            Some(Edit { from, to, is_global }) => from.replacen(&name, usize::from(!is_global), to).into_owned(),
            None => name.into_owned(),
        };
        Some(if *lowers { name.to_lowercase() } else { name })
    }
}

/// From Java's notation, where `\` escapes and a group's number takes only as many digits as name a group.
fn replacement(java: &str, groups: usize) -> Option<String> {
    let (mut chars, mut ours) = (java.chars().peekable(), String::new());
    let digit = |c: &char| c.to_digit(10).map(|digit| digit as usize);
    while let Some(c) = chars.next() {
        match c {
            '\\' => ours += &chars.next()?.to_string().replace('$', "$$"),
            '$' if chars.peek() == Some(&'{') => ours.push('$'),
            '$' => {
                let mut group = digit(&chars.next()?).filter(|&group| group < groups)?;
                while let Some(longer) = chars.peek().and_then(digit).map(|d| group * 10 + d).filter(|&g| g < groups) {
                    group = longer;
                    chars.next();
                }
                ours += &format!("${{{group}}}");
            }
            plain => ours.push(plain),
        }
    }
    Some(ours)
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: &str = r"
        RULE:[2:$1@$0]([rn]m@HOME)s/.*/yarn/
        RULE:[1:$1@$0](.*@AD\.COM)s/@.*///L
        RULE:[2:$1;$2](.*;admin)s/(.*);admin/$1_1\$/
        RULE:[1:$1%$0](.*%DOTS)s/[.%]/-/g RULE:[1:$1@$0](.*@KEPT)
        RULE:[1:$1@$0](.*@\QCDH.COM\E$)s/@\QCDH.COM\E$//
        DEFAULT";

    #[test]
    fn the_first_rule_that_fits_gives_the_name() {
        let rules = NameRules::parse(RULES, false).unwrap();
        for (principal, user) in [
            ("rm/one@HOME", Some("yarn")),
            ("arm/one@HOME", Some("arm")),
            ("Ann@AD.COM", Some("ann")),
            ("bo/admin@ELSE", Some("bo_1$")),
            ("a.b@DOTS", Some("a-b-DOTS")),
            ("cy@CDH.COM", Some("cy")),
            ("cy@CDHxCOM", None),
            ("cy@HOME", Some("cy")),
            ("cy", Some("cy")),
            ("cy@ELSE", None),
            ("cy@KEPT", None),
            ("a/b/c@HOME", None),
        ] {
            assert_eq!(rules.user(principal, "HOME").ok().as_deref(), user, "{principal}");
        }
    }

    #[test]
    fn the_mit_mechanism_keeps_what_no_rule_shortens() {
        let rules = NameRules::parse(RULES, true).unwrap();
        assert_eq!(rules.user("cy@ELSE", "HOME").unwrap(), "cy@ELSE");
        assert_eq!(rules.user("cy@KEPT", "HOME").unwrap(), "cy@KEPT");
    }

    #[test]
    fn a_bad_rule_is_quoted() {
        for (text, words) in [
            ("DEFAULT\nRULE:[x]\nDEFAULT", "\"RULE:[x]\" is not DEFAULT or"),
            ("RULE:[1:$2]", "has $2, where only $0 to $1"),
            ("RULE:[1:$1]([a)", "has a pattern that cannot be used"),
            ("RULE:[1:$1]s/a/$1/", "names no group"),
        ] {
            let error = NameRules::parse(text, false).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
