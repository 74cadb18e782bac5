//! The `bpmat` command.

fn main() -> std::process::ExitCode {
    bpmat_cli::run(std::env::args_os()).into()
}
