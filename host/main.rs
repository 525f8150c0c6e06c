fn main() -> std::process::ExitCode {
    hermes_host::binary_main()
}
