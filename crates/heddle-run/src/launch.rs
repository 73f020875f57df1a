//! What an NM is told to run.
//!
//! An NM expands macros such as `{{` and `<CPS>` in a command, then runs `bash -c "COMMAND"` from a script without
//! escaping it. So each word is written as `$'…'`, with a hex escape for every byte that any step might notice.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use heddle_wire::proto;

use crate::error::Error;
use crate::{Args, files};

/// The part of a launch that all tasks share.
pub(crate) struct Launch {
    files: Vec<proto::NamedFile>,
    command: String,
    tasks: u32,
}

/// Linux allows one argument 128 KiB, and the paths of the logs have yet to be filled in.
const MAX_COMMAND: usize = 120 << 10;

impl Launch {
    pub(crate) fn new(args: &Args) -> Result<Launch, Error> {
        Ok(Launch { files: files::to_ship(args)?, command: command(args)?, tasks: args.tasks })
    }

    pub(crate) fn for_task(&self, index: u32) -> proto::LaunchContext {
        let variable =
            |name: &str, value: u32| proto::NamedText { name: Some(name.to_owned()), value: Some(value.to_string()) };
        proto::LaunchContext {
            files: self.files.clone(),
            environment: vec![variable("HEDDLE_TASK_INDEX", index), variable("HEDDLE_TASK_COUNT", self.tasks)],
            command: vec![self.command.clone()],
            ..Default::default()
        }
    }
}

/// The user's variables go through `env`, because bash has its own ideas about names such as `UID` and `a.b`.
fn command(args: &Args) -> Result<String, Error> {
    if args.command.first().is_some_and(|program| program.as_bytes().contains(&b'=')) {
        return Err(Error::Assignment);
    }
    let words: Vec<String> = args.environment.iter().chain(&args.command).map(|word| quote(word)).collect();
    let command =
        format!("exec /usr/bin/env -- {} 0</dev/null 1>'<LOG_DIR>/stdout' 2>'<LOG_DIR>/stderr'", words.join(" "));
    if command.len() > MAX_COMMAND {
        return Err(Error::TooLong { length: command.len(), limit: MAX_COMMAND });
    }
    Ok(command)
}

fn quote(word: &OsStr) -> String {
    let is_inert = |byte: u8| matches!(byte, b' '..=b'~') && !br#"'"`\$!{}<"#.contains(&byte);
    let mut quoted = String::from(r"\$'");
    for &byte in word.as_bytes() {
        if is_inert(byte) {
            quoted.push(byte.into());
        } else {
            quoted += &format!(r"\\x{byte:02x}");
        }
    }
    quoted + "'"
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;
    use std::fs;
    use std::os::unix::ffi::OsStringExt;
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::args::tests::parse;

    const AWKWARD: [&[u8]; 22] = [
        b"",
        b" ",
        b"a \"b\" $HOME",
        b"it's",
        br#"{"a":{"b":1}}"#,
        b"{{PWD}}",
        b"<LOG_DIR>",
        b"a<CPS>b",
        b"<ADD_OPENS>",
        b"two\nlines\n",
        b"\r\t\x01\x7f",
        b"`id` $(id) ${x}",
        b"!! !$",
        b"\\",
        b"\\x41\\n",
        b"* ? [a] ~ #",
        b"; & | > ( )",
        b"\xff\xfeab",
        "żółć 日本".as_bytes(),
        b"-n",
        b"--",
        b"a=b",
    ];

    /// Does to a launch what an NM does, and gives its standard output.
    fn run(words: &[OsString]) -> Vec<u8> {
        let logs = tempfile::Builder::new().prefix("a space").tempdir().unwrap();
        let context = Launch::new(&parse(words).unwrap()).unwrap().for_task(2);
        let command = context.command.join(" ").replace("<LOG_DIR>", logs.path().to_str().unwrap());
        let command = command.replace("<CPS>", ":").replace("<ADD_OPENS>", "").replace("{{", "$").replace("}}", "");
        let script = logs.path().join("launch.sh");
        fs::write(&script, format!("set -o pipefail -e\nexec bash -c \"{command}\"\n")).unwrap();
        let environment = context.environment.iter().map(|variable| (variable.name(), variable.value()));
        assert!(Command::new("bash").arg(script).envs(environment).status().unwrap().success());
        fs::read(logs.path().join("stdout")).unwrap()
    }

    fn assert_arrive(words: &[&[u8]]) {
        let printf = ["--", "printf", r"%s\0"].map(OsString::from).into_iter();
        let typed: Vec<_> = printf.chain(words.iter().map(|word| OsString::from_vec(word.to_vec()))).collect();
        assert_eq!(run(&typed), [words.join(&0), vec![0]].concat());
    }

    #[test]
    fn arguments_arrive_as_typed() {
        assert_arrive(&AWKWARD);
        assert_arrive(&[&(1..=255).collect::<Vec<u8>>()]);
    }

    #[test]
    fn variables_arrive_as_typed() {
        let names = ["UID".to_owned(), "a.b".to_owned()].into_iter().chain((0..).map(|number| format!("V{number}")));
        let variables: Vec<_> =
            names.zip(AWKWARD).map(|(name, value)| [name.as_bytes(), b"=", value].concat()).collect();
        let options = variables.iter().flat_map(|variable| ["-e".into(), OsString::from_vec(variable.clone())]);
        let printed = run(&options.chain(["-n", "5", "env", "-0"].map(OsString::from)).collect::<Vec<_>>());
        let own = [&b"HEDDLE_TASK_INDEX=2"[..], b"HEDDLE_TASK_COUNT=5"];
        for variable in variables.iter().map(Vec::as_slice).chain(own) {
            assert!(printed.split(|&byte| byte == 0).any(|line| line == variable), "{}", variable.escape_ascii());
        }
    }

    #[test]
    fn the_longest_command_runs_and_a_longer_one_is_refused() {
        assert_arrive(&[&vec![b'a'; MAX_COMMAND - 200]]);
        let refused = Launch::new(&parse(&["echo", &"a".repeat(MAX_COMMAND)]).unwrap());
        assert!(matches!(refused, Err(Error::TooLong { .. })));
    }

    #[test]
    fn an_assignment_is_no_command() {
        assert!(matches!(Launch::new(&parse(&["A=1", "true"]).unwrap()), Err(Error::Assignment)));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn any_mixture_arrives(words in prop::collection::vec(prop::collection::vec(0..AWKWARD.len(), 0..6), 1..20)) {
            let words: Vec<Vec<u8>> =
                words.iter().map(|parts| parts.iter().flat_map(|&part| AWKWARD[part]).copied().collect()).collect();
            assert_arrive(&words.iter().map(Vec::as_slice).collect::<Vec<_>>());
        }
    }
}
