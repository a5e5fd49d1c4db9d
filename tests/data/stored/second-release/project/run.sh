"$SANMATRIX_DIR/subject" sound
"$SANMATRIX_DIR/subject" wraps
printf '1..3\nok 1 - sound\nnot ok 2 - fails\nok 3 - wraps\n' > "$SANMATRIX_DIR/tests.tap"
