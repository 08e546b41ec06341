/// Checking a unit reads every file into new memory, where the system's allocator spends a quarter of the time on page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    sealpack::cli::main()
}
