int padded(int count) { return (count + 99) / 100 * 100; }  // the linked sum
