"""An auto-graded exercise kit. `docs/architecture.md` maps the packages."""
