- id: trainlint
  name: trainlint
  description: Find the mistakes that waste a GPU run
  language: python
  entry: trainlint check --force-exclude --follow-pins
  # trainlint has its own workers.
  require_serial: true
  files: >-
    (?ix)
    \.(py|ipynb|ya?ml|json|jsonnet|libsonnet|toml|sh|bash|slurm|sbatch|pbs|dockerfile)$
    |(^|/)(setup\.cfg|(uv|poetry|pdm)\.lock|(docker|container)file[^/]*)$
    |(requirement|constraints|(^|/)reqs?\b).*\.(txt|in|pip)$
