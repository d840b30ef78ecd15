fn main() -> std::process::ExitCode {
    errand::sandbox::launcher_main().or_else(errand::tools::converter_main).unwrap_or_else(errand::cli::main)
}
