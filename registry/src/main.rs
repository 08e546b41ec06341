use std::process::ExitCode;

fn main() -> ExitCode {
    sealpack_registry::cli::run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
