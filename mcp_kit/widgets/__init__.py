"""The ipywidgets front ends. No other package imports ipywidgets."""

__all__ = [
    "app",
    "app_frame",
    "architecture",
    "capabilities",
    "chat",
    "controls",
    "debugger",
    "doctor",
    "entries",
    "explorer",
    "forms",
    "host",
    "model_picker",
    "panel",
    "panel_registry",
    "prediction",
    "question",
    "quiz",
    "render_debouncer",
    "wiring",
]
