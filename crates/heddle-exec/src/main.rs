//! The one program that runs as root: it lets the NodeManager's group act as the users that the operator allows.
//!
//! As root it opens no path that its caller names, and writes no file. `setup` checks the installation and the caller,
//! and `account` checks the user and acts.

mod account;
mod setup;

use std::env;
use std::error::Error;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use heddle_exec::{Action, Request, parse_request};

use crate::account::Account;
use crate::setup::Setup;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const THIS_PROGRAM: &str = "/proc/self/exe";
/// As `env` and `nice` have it, so that a refusal is unlike most programs' own failures.
const REFUSED: u8 = 125;

fn main() -> ExitCode {
    let Err(why) = serve() else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "heddle-exec: {why}");
    REFUSED.into()
}

fn serve() -> Result<()> {
    // The libraries that look users up read variables. Starting over is the one safe way to be rid of them.
    if env::vars_os().next().is_some() {
        return Err(Command::new(THIS_PROGRAM).args(env::args_os().skip(1)).env_clear().exec().into());
    }
    env::set_current_dir("/")?;
    let setup = Setup::check()?;
    let words: Vec<Vec<u8>> = env::args_os().skip(1).map(OsStringExt::into_vec).collect();
    let Request::For { user, action } = parse_request(&words.join(&0))? else {
        return Ok(writeln!(io::stdout(), "{}\n{}", setup.config.group, setup.config_file.display())?);
    };
    let account = Account::admit(&user, &setup)?;
    match action {
        Action::Check => Ok(()),
        Action::Give => account.give(io::stdin(), &setup),
        Action::Signal { signal, ids } => account.signal(signal, &ids, &setup),
        Action::Run { variables, program, arguments } => {
            account.run(Command::new(program).args(arguments).env_clear().envs(variables))
        }
    }
}
