// What is drawn of a sample's content, alone or beside its twin.
const MOST_WORDS_COMPARED = 1500;

function picture(sample, large = false) {
  const small = sample.picture ? `data:image/webp;base64,${sample.picture}` : "";
  const image = el("img", { alt: sample.id });
  if (large && sample.hasLargePicture) {
    image.addEventListener("error", () => (image.src = small), { once: true });
    image.src = `${data.folder.name}/${sample.row}.jpg`;
  } else image.src = small;
  return image;
}

// With a `twin`, the words that it lacks are marked.
function content(sample, { large = false, twin = null } = {}) {
  if (sample.picture || (large && sample.hasLargePicture)) return picture(sample, large);
  if (sample.text === undefined) return null;
  return el("p", { className: "sample" }, twin?.text === undefined ? sample.text : withDifferences(sample.text, twin.text));
}

// By the longest common subsequence of words. The lines of a table's rows are compared one by one.
function withDifferences(text, other) {
  const [lines, otherLines] = [text.split("\n"), other.split("\n")];
  if (lines.length !== otherLines.length) return markedWords(text, other);
  return lines.flatMap((line, index) => [index ? "\n" : "", ...markedWords(line, otherLines[index])]);
}

function markedWords(text, other) {
  if (text === other) return [text];
  const [words, otherWords] = [text, other].map((each) => each.split(/(\s+)/));
  const shared = words.length + otherWords.length > 4 * MOST_WORDS_COMPARED
    ? sharedAnywhere(words, otherWords) : sharedInOrder(words, otherWords);
  return words.map((word, index) => (shared.has(index) || !word.trim() ? word : el("mark", {}, word)));
}

function sharedAnywhere(words, otherWords) {
  const others = new Set(otherWords);
  return new Set([...words.keys()].filter((index) => others.has(words[index])));
}

function sharedInOrder(words, otherWords) {
  const lengths = Array.from({ length: words.length + 1 }, () => new Uint16Array(otherWords.length + 1));
  for (let i = words.length - 1; i >= 0; i--) {
    for (let j = otherWords.length - 1; j >= 0; j--) {
      lengths[i][j] = words[i] === otherWords[j] ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
    }
  }
  const shared = new Set();
  for (let i = 0, j = 0; i < words.length && j < otherWords.length;) {
    if (words[i] === otherWords[j]) {
      shared.add(i++);
      j++;
    } else if (lengths[i + 1][j] >= lengths[i][j + 1]) i++;
    else j++;
  }
  return shared;
}

function pictureDifference(sample, twin) {
  return sample.picture && twin.picture ? el("figure", { className: "difference" },
    el("div", {}, picture(sample), picture(twin)), el("figcaption", { className: "faint" }, "Bright where they differ")) : null;
}

// In a long text, the first difference may lie beyond what its box shows.
function scrollToDifferences(holder) {
  for (const box of holder.querySelectorAll(".sample")) {
    const mark = box.querySelector("mark");
    if (mark) box.scrollTop += mark.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2;
  }
}
