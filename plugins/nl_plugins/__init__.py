"""The plugins that ship with nl. They use only what an outside plugin can."""
