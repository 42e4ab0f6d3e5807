"""The benchmark diagram, built with each of the tools that blockident is compared to."""
