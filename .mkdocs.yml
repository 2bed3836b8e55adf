site_name: nl
site_description: Train classifiers on wrong labels
site_dir: build/manual
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: /tools/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - First run: index.md
  - From wrong labels to a model: tutorial.md
  - Your own files: data.md
  - Several annotators, or no label: annotators.md
  - Training: running.md
  - Your own training loop: own-loop.md
  - Finding wrong labels: audit.md
  - The default: default.md
  - Its ensemble: ensemble.md
  - Large data: scale.md
  - Choosing a method: choosing.md
  - Comparing methods: benchmarks.md
  - Writing a plugin: plugins.md
  - Reference:
      - Glossary: glossary.md
      - Methods: methods.md
      - Commands: cli.md
      - Python: python.md
  - Results: results.md
  - The papers' claims: claims.md
  - Architecture: architecture.md
