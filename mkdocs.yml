site_name: jaxord
theme: readthedocs
use_directory_urls: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            show_root_heading: true
            show_source: false
            heading_level: 3
nav:
  - index.md
  - models.md
  - choosing.md
  - results.md
  - data.md
  - files.md
  - scans.md
  - surveys.md
  - small-samples.md
  - resampling.md
  - simulation.md
  - choices.md
  - own-model.md
  - core.md
  - scale.md
  - coming-from.md
  - command-line.md
  - combinations.md
  - limits.md
  - validation.md
  - performance.md
  - saved-format.md
  - architecture.md
  - api.md
