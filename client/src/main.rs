fn main() -> std::process::ExitCode {
    sealpack::cli::main()
}
