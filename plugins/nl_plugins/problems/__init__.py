"""The problems of the robustness benches."""
