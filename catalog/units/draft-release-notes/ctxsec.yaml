apiVersion: ctxsec.io/v1alpha1
kind: SkillBoundary
spec:
  filesystem:
    read: ["."]
    write: ["CHANGELOG.md"]
    forbidden: ["**/.env*"]
  network:
    allow: []
  tools:
    allowed: [run_command, view_file, list_dir, grep_search, write_to_file, replace_file_content]
  rules:
    - id: reads-history
      expression: >-
        request_command == '' || request_command.matches(
        "^git (describe|diff|log|ls-files|show|status)( +[A-Za-z0-9_./:=@~^%,+-]+(='[^']*')?)*$")
      message: Run one git command that only reads, with no pipes, and with quotes only as in --format='%h %s'.
    - id: writes-no-file
      expression: "!request_command.contains(' --ou')"
      message: Read the output here, and not through --output.
