site_name: BreastDCERegistration
use_directory_urls: false  # so that the built site opens from the disk
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: readthedocs
  highlightjs: false  # it would be loaded from the internet
extra_css: [extra.css]
hooks: [docs/hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - attr_list
  - mkdocs-click

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [BreastDCERegistration]
          options:
            show_root_heading: true
            show_source: false
            separate_signature: true
            show_labels: false
            show_if_no_docstring: true
            members_order: source
            filters: ["!^_"]

nav:
  - Home: index.md
  - How to:
      - read-a-case.md
      - measure-for-a-trial.md
      - compare-visits.md
      - prepare-a-cohort.md
      - connect-a-pacs.md
  - Interfaces:
      - slicer.md
      - command-line.md
      - commands.md
      - api.md
      - functions.md
      - settings.md
      - batch.md
      - node.md
  - Files:
      - inputs.md
      - measuring.md
      - outputs.md
      - dicom-export.md
      - format.md
  - Definitions:
      - verdicts.md
      - anatomy.md
      - reading.md
  - Methods:
      - combined.md
      - Hayton 1999: bayesian.md
      - Zheng 2007: deenhance.md
      - aligning.md
  - Validation:
      - Overview: validation/index.md
      - validation/real-exams.md
      - validation/simulation.md
      - validation/papers.md
      - validation/speed.md
  - Project:
      - slicer-development.md
      - CHANGELOG.md
