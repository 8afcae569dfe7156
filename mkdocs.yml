site_name: HLO Explorer
site_description: See what a compiler made of a tensor program, why, and at what cost
strict: true

theme:
  name: material
  font: false # the site fetches nothing from other hosts
  features: [navigation.sections, navigation.indexes, navigation.footer, content.code.copy, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Explore a JAX function: guides/jax.md
      - Write or open HLO: guides/hlo.md
      - Open an XLA dump: guides/dumps.md
      - Find an op in a large graph: guides/graph.md
      - See what a pass did: guides/passes.md
      - Find where the time goes: guides/time.md
      - Find what fills the memory: guides/memory.md
      - Follow one element: guides/elements.md
      - Check a result or hunt a NaN: guides/correctness.md
      - Compare two programs: guides/compare.md
      - Try other options or code: guides/what-if.md
      - Study GPU code: guides/gpu.md
      - Compile and run HLO: guides/running.md
      - Save and share a view: guides/sharing.md
      - Work in a terminal: guides/command-line.md
      - Work in JupyterLab: guides/jupyterlab.md
  - Reference:
      - Magics: reference/magics.md
      - The view: reference/view.md
      - How answers are obtained: reference/answers.md
      - XLA: reference/xla.md
      - XLA's dumps: reference/dumps.md
      - GPU targets: reference/gpu.md
      - Jupyter: reference/jupyter.md
      - Reports and privacy: reference/privacy.md
