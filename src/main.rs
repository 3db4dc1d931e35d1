fn main() -> std::process::ExitCode {
    kanbridge::cli::main()
}
