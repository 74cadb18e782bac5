//! The `bpmat` command, as a function that the Python package can call too.

mod args;
mod array_info;
mod commands;
mod dataset_info;
mod expression_info;
mod info;
mod monitor;
mod selection;
mod sheet;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;

/// Runs a command line, whose first word is the program's name, and returns the exit status:
/// 0 for success, 1 for a failure and 2 for a wrong call.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match args::Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let monitor = monitor::Monitor::start(cli.quiet);
    let job = monitor.watch(bpmat::Job::new().with_threads(cli.threads.map_or(0, usize::from)));
    let result = commands::run(cli.command, job);
    monitor.finish();
    let failure = match result.map(|report| print(&report)) {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => return 0,
        Ok(Err(error)) => format!("standard output: {error}"),
        Err(error) => error.to_string(),
    };
    _ = writeln!(io::stderr(), "error: {failure}");
    1
}

fn print(report: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{}", report.trim_end())?;
    out.flush()
}
