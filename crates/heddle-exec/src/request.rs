//! What a caller may ask for.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use nix::sys::signal::Signal;

const USAGE: &str = "usage: heddle-exec check [USER] | give USER | signal USER NUMBER ID... \
    | run USER [NAME=VALUE]... /PROGRAM [ARGUMENT]...";
const SIGNALS: [Signal; 3] = [Signal::SIGQUIT, Signal::SIGKILL, Signal::SIGTERM];

#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    /// Says whether the set-up is sound.
    Check,
    For {
        user: String,
        action: Action,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Says whether the user may run containers.
    Check,
    /// Hands over the folder that is open as standard input.
    Give,
    /// A negative id is a process group.
    Signal {
        signal: Signal,
        ids: Vec<i32>,
    },
    Run {
        variables: Vec<(OsString, OsString)>,
        program: OsString,
        arguments: Vec<OsString>,
    },
}

/// `line` is the arguments, with a zero byte between each two.
pub fn parse_request(line: &[u8]) -> Result<Request, String> {
    let words: Vec<&[u8]> = line.split(|&byte| byte == 0).collect();
    let (user, action) = match words[..] {
        [b"check"] => return Ok(Request::Check),
        [b"check", user] => (user, Some(Action::Check)),
        [b"give", user] => (user, Some(Action::Give)),
        [b"signal", user, number, ref ids @ ..] => (user, signal(number, ids)),
        [b"run", user, ref rest @ ..] => (user, run(rest)),
        _ => return Err(USAGE.to_owned()),
    };
    let user = str::from_utf8(user).ok().filter(|user| !user.is_empty() && !user.contains(char::is_control));
    Ok(Request::For { user: user.ok_or(USAGE)?.to_owned(), action: action.ok_or(USAGE)? })
}

fn signal(number: &[u8], ids: &[&[u8]]) -> Option<Action> {
    let integer = |word: &[u8]| str::from_utf8(word).ok()?.parse::<i32>().ok();
    let signal = SIGNALS.into_iter().find(|signal| Some(*signal as i32) == integer(number))?;
    // 0 is the caller's own group, and -1 is every process.
    let ids = ids.iter().map(|id| integer(id).filter(|id| id.checked_abs() > Some(1)));
    Some(Action::Signal { signal, ids: ids.collect::<Option<_>>()? })
}

fn run(words: &[&[u8]]) -> Option<Action> {
    let own = |word: &[u8]| OsString::from_vec(word.to_vec());
    let variable = |word: &&[u8]| {
        let at = word.iter().position(|&byte| byte == b'=').filter(|&at| at > 0)?;
        Some((own(&word[..at]), own(&word[at + 1..])))
    };
    let (variables, command) = words.split_at(words.iter().position(|word| word.starts_with(b"/"))?);
    let (program, arguments) = command.split_first()?;
    Some(Action::Run {
        variables: variables.iter().map(variable).collect::<Option<_>>()?,
        program: own(program),
        arguments: arguments.iter().map(|word| own(word)).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(words: &str) -> Result<Request, String> {
        parse_request(words.replace(' ', "\0").as_bytes())
    }

    #[test]
    fn each_request_is_read() {
        let of_ann = |action| Ok(Request::For { user: "ann".into(), action });
        assert_eq!(parse("check"), Ok(Request::Check));
        assert_eq!(parse("give ann"), of_ann(Action::Give));
        assert_eq!(parse("signal ann 15 7 -8"), of_ann(Action::Signal { signal: Signal::SIGTERM, ids: vec![7, -8] }));
        let (variables, arguments) = (vec![("A".into(), "b=/c".into())], vec!["D=e".into(), "".into()]);
        assert_eq!(
            parse("run ann A=b=/c /sh D=e "),
            of_ann(Action::Run { variables, program: "/sh".into(), arguments })
        );
    }

    #[test]
    fn wide_signals_relative_programs_and_odd_names_are_refused() {
        let signals = ["9 0", "9 -1", "9 1", "9 7 x", "9 -2147483648", "19 7"].map(|rest| format!("signal ann {rest}"));
        let others = ["", "give", "give ", "give a\nb", "give ann /etc", "run ann", "run ann sh", "run ann =x /sh"];
        for words in signals.iter().map(String::as_str).chain(others) {
            assert_eq!(parse(words), Err(USAGE.to_owned()), "{words:?}");
        }
    }
}
