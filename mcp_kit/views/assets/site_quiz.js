// Scores the first choice for each question of a quiz. The options themselves need no script.
document.addEventListener("toggle", event => {
  const option = event.target;
  const question = option.closest(".quiz .question");
  if (!question || !option.open || question.dataset.verdict) return;
  question.dataset.verdict = option.matches(".correct") ? "correct" : "incorrect";
  const quiz = question.closest(".quiz");
  const countQuestions = selector => quiz.querySelectorAll(`.question${selector}`).length;
  quiz.querySelector(".score").textContent =
    `${countQuestions("[data-verdict]")} of ${countQuestions("")} answered, ` +
    `${countQuestions("[data-verdict=correct]")} correct on the first choice.`;
}, true);
