site_name: statmech-nn
site_description: What an activation function does to learning
strict: true
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/typeset.py]

theme:
  name: readthedocs
  highlightjs: false

extra_css: [style.css]

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - pymdownx.arithmatex: { generic: true }
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            members_order: source
            show_bases: false
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            merge_init_into_class: true
            filters: ["!^_", "^__call__$"]
            preload_modules: [statmech]
            inherited_members: [to_csv, to_dict]

nav:
  - Overview: index.md
  - tutorial.md
  - Soft committee machines: [activations.md, committees.md, pairs.md, command.md, theory.md, equations.md, simulation.md]
  - Deep tanh networks: [fixedpoint.md, initializers.md, diagnose.md]
  - Experiments: [compare.md, pinn.md, sweep.md]
  - Evidence: [claims.md, tanh_classifiers.md, tanh_pinns.md, limits.md, speed.md]
  - API: [api/statmech.md, api/fixedpoint.md, api/nn.md, api/experiments.md]
  - Project: [architecture.md]
