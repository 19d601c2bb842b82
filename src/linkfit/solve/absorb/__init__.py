"""Fixed effects with many levels, solved for beside the slopes and never written as columns."""
