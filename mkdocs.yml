site_name: HLO Explorer
site_description: See what a compiler made of a tensor program, why, and at what cost
strict: true

theme:
  name: material
  font: false # the site fetches nothing from other hosts
  features: [navigation.sections, navigation.indexes, navigation.footer, toc.integrate, content.code.copy, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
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
      - Open a profile of a real run: guides/profiles.md
      - Watch a whole script: guides/watch.md
      - Find an op in a large graph: guides/graph.md
      - See what a pass did: guides/passes.md
      - Act on the findings: guides/findings.md
      - Find where the time goes: guides/time.md
      - Find what fills the memory: guides/memory.md
      - Size a sharded program: guides/sharding.md
      - Follow one element: guides/elements.md
      - Check a result or hunt a NaN: guides/correctness.md
      - Compare two programs: guides/compare.md
      - Try other options or code: guides/what-if.md
      - Study GPU code: guides/gpu.md
      - Study a Pallas kernel: guides/pallas.md
      - Compile and run HLO: guides/running.md
      - Save and share a view: guides/sharing.md
      - Work in a terminal: guides/command-line.md
      - Guard a program in CI: guides/ci.md
      - Work in JupyterLab: guides/jupyterlab.md
  - Reference:
      - reference/index.md
      - Python API: reference/api.md
      - Results: reference/results.md
      - Magics: reference/magics.md
      - The command line: reference/cli.md
      - The view: reference/view.md
      - Jupyter: reference/jupyter.md
      - The widget: reference/widget.md
      - Input: reference/input.md
      - Programs, targets and options: reference/programs.md
      - Ops: reference/ops.md
      - Library calls: reference/library-calls.md
      - Arithmetic: reference/arithmetic.md
      - Narrow types: reference/narrow-types.md
      - XLA: reference/xla.md
      - XLA's dumps: reference/dumps.md
      - Profiles: reference/profiles.md
      - Watched runs: reference/watch.md
      - Sharding: reference/sharding.md
      - GPU targets: reference/gpu.md
      - The PTX simulator: reference/simulator.md
      - How answers are obtained: reference/answers.md
      - Findings: reference/findings.md
      - Checks and baselines: reference/check.md
      - The verdict on a result: reference/verdict.md
      - Work and traffic: reference/counts.md
      - Python lines: reference/lines.md
      - Made-up data: reference/made-up-data.md
      - Reports and privacy: reference/privacy.md
      - Saved traces: reference/traces.md
      - Crashes, interrupts and resources: reference/limits.md
      - Speed: reference/speed.md
  - Internals:
      - internals/index.md
      - The compiler: internals/compiler.md
      - GPU schedules: internals/gpu-schedules.md
      - The viewer: internals/viewer.md
      - Extending the explorer: internals/extending.md
      - How results are checked: internals/testing.md
      - Glossary: internals/glossary.md
