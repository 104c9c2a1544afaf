paths:
  .github/workflows/build.yml:
    ignore:
      # GitHub added these two to the `job` context; actionlint 1.7.12 does not know them.
      - 'property "workflow_(repository|sha)" is not defined in object type \{check_run_id'
