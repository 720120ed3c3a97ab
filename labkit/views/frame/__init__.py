"""What every view is made with: shapes, pictures with controls, and their output as a page, an SVG or a PNG."""
